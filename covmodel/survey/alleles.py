"""What each sample's small variants show before the fit: whose they are, and whether they are one person's."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from covmodel.alleles import sites
from covmodel.alleles.contamination import estimate_contamination
from covmodel.alleles.homozygosity import MAX_GAP_BASES, has_one_sex_chromosome, has_two_xs, runs_of_homozygosity
from covmodel.alleles.identity import choose_markers, same_people
from covmodel.alleles.linkage import Stretches
from covmodel.alleles.sites import UNKNOWN, X_NUMBER, TargetMap
from covmodel.blocks.pool import Pool
from covmodel.core.arrays import Columns
from covmodel.core.display import listed
from covmodel.data.allele_store import AlleleStore, sample_groups
from covmodel.data.cohort import Cohort
from covmodel.errors import InputError
from covmodel.genome.regions import Coordinates
from covmodel.inputs.variants.reading import Spool, VariantFiles, read_spools
from covmodel.survey.sex import SexCalls

# All of these are by judgement.
MARKER_SAMPLES = 16  # that the markers are drawn from
# A capture's sites lie on its targets, and not beside them. That shows that they are on the same build.
SHIFTS = (-23_417, -7_901, 11_113, 31_337, 52_009)
MIN_ENRICHMENT = 2.0
MIN_ON_TARGET = 20


@dataclass(frozen=True)
class SampleAlleles(Columns):
    """What each sample's own sites show."""

    n_sites_s: np.ndarray
    contamination_s: np.ndarray
    is_contaminated_s: np.ndarray
    homozygous_share_s: np.ndarray  # of the autosomes
    has_one_sex_chromosome_s: np.ndarray
    has_two_xs_s: np.ndarray
    marker_sm: np.ndarray
    runs: Stretches  # of homozygosity, by sample
    n_runs_s: np.ndarray


@dataclass(frozen=True)
class Alleles:
    """A cohort's small variants."""

    files: VariantFiles
    store: AlleleStore  # with all sites
    samples: SampleAlleles
    same_person_j2: np.ndarray  # pairs of samples
    fits_targets: bool  # whether the sites are known to be on the targets' build
    is_misfit_s: np.ndarray  # whether they cannot be those of the person who was counted

    @property
    def speaks_on_calls_s(self) -> np.ndarray:
        """Whether each sample's sites are evidence on its calls."""
        is_own_s = (self.samples.n_sites_s > 0) & ~self.samples.is_contaminated_s & ~self.is_misfit_s
        return is_own_s & self.fits_targets

    def given_survey(self, genome: str | None, sex: SexCalls) -> Self:
        """Return the record once the counts have shown their build and sexes. Another build is refused."""
        self.files.require_build(genome, {}, "the counts are")
        has_one_x_s = (sex.x_ploidy_s == 1) & ~sex.unknown_s
        return replace(
            self,
            fits_targets=self.fits_targets or (genome is not None and genome == self.files.build),
            is_misfit_s=has_one_x_s & self.samples.has_two_xs_s & ~self.samples.is_contaminated_s,
        )

    def notes(self, names: np.ndarray) -> list[str]:
        """Return what the user must know of samples whose variants were not used."""
        notes = []
        if len(lacking := names[self.samples.n_sites_s == 0]):
            notes.append(f"Samples of which --variants has no single-base variant: {listed(lacking)}.")
        if not self.fits_targets:
            notes.append(
                "The variants were not used on the calls, because it is not sure that they are on the counts' genome "
                "build. Give --genome, and VCFs whose headers have the contigs' lengths."
            )
        return notes


def survey_alleles(
    files: VariantFiles, cohort: Cohort, genome: str | None, in_family_s: np.ndarray, folder: Path, pool: Pool
) -> Alleles:
    """Read a cohort's variants into a folder, and judge each sample's. `genome` is the counts' build, if known."""
    targets = Coordinates(cohort.targets)
    files.require_build(genome, cohort.contig_lengths, "the counts are")
    if files.build and (fitting := targets.fitting_builds()) and files.build not in fitting:
        raise InputError(f"The variants are on {files.build}, but the targets fit only {' or '.join(fitting)}.")
    spools = files.spool(cohort.samples["sample"].tolist(), in_family_s, targets.names, folder, pool)
    present = [own for own in spools if own]
    some = present[:: 1 + len(present) // (MARKER_SAMPLES + 1)]
    key_m, is_enriched = pool.submit(_first_look, some, TargetMap.of(targets)).result()

    store = AlleleStore(folder)
    groups = sample_groups(len(spools))
    own_spools = [spools[group.start : group.stop] for group in groups]
    samples = SampleAlleles.join(pool.gather(pool.map(_judge_group, groups, own_spools, key_m=key_m, store=store)))
    for path in folder.glob("*.sites"):
        path.unlink()
    comparable = np.flatnonzero((samples.n_sites_s > 0) & ~samples.is_contaminated_s)
    return Alleles(
        files=files,
        store=store,
        samples=samples,
        same_person_j2=comparable[pool.submit(same_people, samples.marker_sm[comparable], key_m).result()],
        fits_targets=is_enriched,
        is_misfit_s=np.zeros(len(spools), bool),
    )


def with_lone_xs(sex: SexCalls, alleles: Alleles, declared_s: np.ndarray) -> SexCalls:
    """Return the sexes with X0 for each sample that was taken for XY by its X, and whose sites show no Y."""
    is_lone_s = (sex.karyotype_s == "XY") & ~sex.is_y_measured_s & alleles.samples.has_one_sex_chromosome_s
    is_declared_male_s = np.array(["Y" in declared for declared in declared_s])
    return replace(
        sex,
        karyotype_s=np.where(is_lone_s, "X0", sex.karyotype_s),
        y_ploidy_s=sex.y_ploidy_s * ~is_lone_s,
        mismatch_s=sex.mismatch_s | (is_lone_s & is_declared_male_s),
    )


def _first_look(some: Sequence[Sequence[Spool]], targets: TargetMap) -> tuple[np.ndarray, bool]:
    """Return the markers, and whether the sites of some samples gather on the targets."""
    samples = [read_spools(spools) for spools in some]
    counts = np.zeros(1 + len(SHIFTS))
    for site_i in samples:
        place_i = sites.places(site_i)
        counts += [(targets.rows_of(place_i + shift) >= 0).sum() for shift in (0, *SHIFTS)]
    return choose_markers(samples), bool(counts[0] >= max(MIN_ENRICHMENT * np.median(counts[1:]), MIN_ON_TARGET))


def _judge_group(
    group: range, spools: Sequence[Sequence[Spool]], *, key_m: np.ndarray, store: AlleleStore
) -> SampleAlleles:
    samples = [read_spools(own) for own in spools]
    store.write(group, samples)
    return SampleAlleles.join([_judge_sample(site_i, key_m) for site_i in samples])


def _judge_sample(site_i: np.ndarray, key_m: np.ndarray) -> SampleAlleles:
    contamination = estimate_contamination(site_i)
    runs = runs_of_homozygosity(site_i)
    gap_i = np.diff(sites.places(sites.autosomal(site_i)))
    in_runs = (runs.last - runs.first)[sites.contigs_of(runs.first) != X_NUMBER].sum()
    return SampleAlleles(
        n_sites_s=np.array([(site_i["genotype"] != UNKNOWN).sum()]),
        contamination_s=np.array([contamination.share]),
        is_contaminated_s=np.array([contamination.is_flagged]),
        homozygous_share_s=np.array([in_runs / max(gap_i[gap_i <= MAX_GAP_BASES].sum(), 1)]),
        has_one_sex_chromosome_s=np.array([has_one_sex_chromosome(site_i)]),
        has_two_xs_s=np.array([has_two_xs(site_i)]),
        marker_sm=sites.genotypes_at(site_i, key_m)[None],
        runs=runs,
        n_runs_s=np.array([len(runs.first)]),
    )
