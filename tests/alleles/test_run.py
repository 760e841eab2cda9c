"""A run with `--variants`, from the command line to the reports."""

import re
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import covmodel
from covmodel.plots import plot_region
from tests.support.cohorts import Truth, events, flags, layout
from tests.support.commands import command, refusal
from tests.support.variants import People

FATHER, MOTHER, CHILD, DISOMIC, OTHER_FATHERS, TWICE, AGAIN, MIXED, HALVED, INBRED, PLAIN, SWAPPED, LACKING = range(13)
PED = "".join(f"f s{child} s{FATHER} s{MOTHER} 0 1\n" for child in (CHILD, DISOMIC, OTHER_FATHERS))
KARYOTYPES = ["XY", *["XX"] * 10, "XY", *["XX", "XY"] * 9]


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    folder = tmp_path_factory.mktemp("variants")
    targets = layout({"1": 900, "2": 900, "3": 600, "X": 400, "Y": 16}, gene_gap=900_000)
    truth = Truth(targets, len(KARYOTYPES), karyotypes=KARYOTYPES)
    people = People(truth)
    people.beget(CHILD, FATHER, MOTHER)
    people.beget(DISOMIC, FATHER, MOTHER)
    people.alleles[truth.on("3"), DISOMIC] = people.alleles[truth.on("3"), MOTHER]
    people.beget(OTHER_FATHERS, 21, MOTHER)
    people.alleles[:, AGAIN] = people.alleles[:, TWICE]
    people.alleles[1000:1400, INBRED, 0] = people.alleles[1000:1400, INBRED, 1]
    people.mixed = {MIXED: (20, 0.06), HALVED: (22, 0.5)}
    people.copies[truth.on("X"), SWAPPED] = 1
    people.set_copies(CHILD, 100, 400, paternal=0, maternal=1)
    people.set_copies(CHILD, 1000, 1060, paternal=1, maternal=0)
    people.set_copies(OTHER_FATHERS, 500, 505, paternal=0, maternal=1)
    for sample in (TWICE, AGAIN):
        people.set_copies(sample, 600, 605, paternal=0, maternal=1)
    people.set_copies(PLAIN, 700, 730, paternal=1, maternal=2)
    truth.copies[1500:1530, PLAIN] = 1  # a fault of depth, with two normal copies

    counts = pd.concat([targets, pd.DataFrame(truth.counts(), columns=truth.names)], axis=1)
    counts.to_csv(folder / "counts.tsv", sep="\t", index=False)
    (folder / "family.ped").write_text(PED)
    reads = people.reads()
    present = [sample for sample in range(len(KARYOTYPES)) if sample != LACKING]
    people.write(folder / "joint.vcf", reads, present)
    options = f"{folder}/counts.tsv --samples {folder}/family.ped --genome GRCh38"
    summary = command(f"run {options} --variants {folder}/joint.vcf -o {folder}/out")
    result = covmodel.Result.load(folder / "out")
    return SimpleNamespace(
        folder=folder, people=people, reads=reads, present=present, options=options, summary=summary, result=result
    )


def calls_of(result, sample):
    return result.calls[(result.calls["sample"] == f"s{sample}") & (result.calls["quality"] > 10)]


def test_samples_are_flagged_for_what_their_variants_show(cohort):
    samples = cohort.result.samples
    assert flags(cohort.result) == {
        AGAIN: "duplicate",
        MIXED: "contaminated",
        HALVED: "contaminated",
        SWAPPED: "variants_mismatch",
    }
    assert np.flatnonzero(samples["failed"]).tolist() == [HALVED]
    assert samples["contamination"][[MIXED, HALVED]].tolist() == pytest.approx([0.06, 0.5], rel=1 / 3)
    assert samples["contamination"].drop([MIXED, HALVED]).max() < 0.01
    assert np.isnan(samples["contamination"][LACKING])
    assert f"no single-base variant: s{LACKING}." in cohort.summary


def test_a_contaminated_sample_has_no_negative_gene(cohort):
    genes = [f"G2x{number}" for number in range(20)]
    assert "negative" in {gene["result"] for gene in cohort.result.report(f"s{PLAIN}", genes)["genes"]}
    judged = cohort.result.report(f"s{MIXED}", genes)["genes"]
    assert {(gene["result"], gene["why_not_judged"][0]["reason"]) for gene in judged} == {
        ("incomplete", "contaminated")
    }


def test_one_person_counts_once_and_a_mixture_never(cohort):
    result = cohort.result
    assert result.samples["same_as"][AGAIN] == f"s{TWICE}"
    site = result.sites.set_index("site").loc[calls_of(result, TWICE)["site"].item()]
    assert (site["carriers"], site["callable"]) == (1, len(KARYOTYPES) - 2)
    assert result.model.training.n_samples == len(KARYOTYPES) - 3


def test_the_sites_support_true_calls_and_filter_a_fault_of_depth(cohort):
    gain, fault = calls_of(cohort.result, PLAIN).to_dict("records")
    assert (gain["filter"], fault["filter"]) == ("PASS", "alleles_disagree")
    assert gain["allele_support"] > 10 > 0 > fault["allele_support"]
    losses = calls_of(cohort.result, CHILD)
    assert (losses["het_sites"] == 0).all()
    assert (losses["allele_support"] > 5).all()
    assert cohort.result.report(f"s{PLAIN}", ["G2x61"])["genes"][0]["result"] == "incomplete"


def test_the_support_is_what_the_quality_gains(cohort, tmp_path):
    command(f"run {cohort.options} --exclude-samples s{HALVED} -o {tmp_path}/out")
    without = covmodel.Result.load(tmp_path / "out")
    assert "allele_support" not in without.calls
    assert without.homozygosity is None
    before = calls_of(without, PLAIN)["quality"].to_numpy()
    after = calls_of(cohort.result, PLAIN)
    assert (after["quality"] - after["allele_support"]).to_numpy() == pytest.approx(before, rel=0.15)


def test_families(cohort):
    result = cohort.result
    assert calls_of(result, CHILD)[["inheritance", "parent_of_origin"]].to_numpy().tolist() == [
        ["de_novo", "paternal"],
        ["de_novo", "maternal"],
    ]
    assert calls_of(result, OTHER_FATHERS)["inheritance"].tolist() == ["unknown"]
    assert result.samples["family_note"][[CHILD, DISOMIC, OTHER_FATHERS]].tolist() == ["", "", "father_excluded"]


def test_a_pedigree_that_comes_after_the_run_is_checked_too(cohort, tmp_path):
    (tmp_path / "later.ped").write_text(f"f s{TWICE} s{FATHER} s{MOTHER} 0 1\nf s{CHILD} s13 s{MOTHER} 0 1\n")
    (gene,) = cohort.result.report(f"s{CHILD}", ["G1x20"], ped=tmp_path / "later.ped")["genes"]
    assert [(call["inheritance"], call["inheritance_note"]) for call in gene["calls"]] == [
        ("unknown", "father_excluded")
    ]


def test_homozygosity_is_neither_a_deletion_nor_a_mans_x(cohort, tmp_path):
    table = pd.read_csv(cohort.folder / "out/homozygosity.tsv", sep="\t", dtype={"contig": str})
    assert list(table.columns[:5]) == ["sample", "contig", "start", "end", "kind"]
    assert table[["sample", "contig", "kind"]].to_numpy().tolist() == [
        [f"s{DISOMIC}", "3", "UPD_maternal"],
        [f"s{INBRED}", "2", "ROH"],
    ]
    planted = cohort.people.truth.interval(1000, 1400)
    assert table.loc[1, ["start", "end"]].tolist() == pytest.approx(planted.iloc[0, 1:].tolist(), abs=2e6)
    cohort.result.report(f"s{DISOMIC}", ["G3x20"], tmp_path / "report")
    assert "uniparental disomy" in (tmp_path / "report/report.html").read_text()


@pytest.mark.parametrize("style", ["RO", "gVCF", "GT"])
def test_a_file_for_each_sample_gives_the_same_findings(cohort, tmp_path, style):
    paths = [cohort.people.write(tmp_path / f"{s}.vcf", cohort.reads, [s], style) for s in cohort.present]
    command(f"run --variants {' '.join(map(str, paths))} {cohort.options} -o {tmp_path}/out")
    result = covmodel.Result.load(tmp_path / "out")
    pd.testing.assert_frame_equal(result.homozygosity.iloc[:, [0, 1, 4]], cohort.result.homozygosity.iloc[:, [0, 1, 4]])
    assert result.samples["family_note"].equals(cohort.result.samples["family_note"])
    if style == "GT":
        assert result.samples["contamination"].isna().all()
        assert calls_of(result, PLAIN)["filter"].tolist() == ["PASS", "alleles_disagree"]
    else:
        pd.testing.assert_frame_equal(result.calls, cohort.result.calls)


def test_workers_give_the_same_result(cohort, tmp_path):
    command(f"run {cohort.options} --variants {cohort.folder}/joint.vcf --workers 2 -o {tmp_path}/out")
    for name in ("calls.tsv", "samples.tsv", "homozygosity.tsv"):
        assert (tmp_path / "out" / name).read_text() == (cohort.folder / "out" / name).read_text()


def test_a_model_holds_no_genotype_and_a_selection_no_other_place(cohort, tmp_path):
    folder = cohort.folder
    options = f"--model {folder}/out/model --variants {folder}/joint.vcf --regions 3"
    command(f"call {folder}/counts.tsv {options} -o {tmp_path}/out")
    result = covmodel.Result.load(tmp_path / "out")
    assert flags(result) == flags(cohort.result)
    assert result.homozygosity.empty
    assert set(result.evidence.alleles.read(PLAIN)["key"] >> 34) == {3}

    command(f"run {cohort.options} -o {tmp_path}/plain")
    assert sorted(path.name for path in (tmp_path / "plain/model").iterdir()) == sorted(
        path.name for path in (folder / "out/model").iterdir()
    )


def test_another_build_and_other_names_are_refused(cohort, tmp_path):
    cohort.people.write(tmp_path / "old.vcf", cohort.reads, [0], build="GRCh37")
    message = refusal(f"run {cohort.options} --variants {tmp_path}/old.vcf -o {tmp_path}/out")
    assert re.search("old.vcf is on GRCh37, but the counts are on GRCh38", message)
    (tmp_path / "other.vcf").write_text((cohort.folder / "joint.vcf").read_text().replace("\ts", "\tlab"))
    assert "lab0, lab1" in refusal(f"run {cohort.options} --variants {tmp_path}/other.vcf -o {tmp_path}/out")


def test_sites_that_may_be_on_another_build_do_not_touch_the_calls(cohort, tmp_path):
    text = cohort.people.write(tmp_path / "a.vcf", cohort.reads, [PLAIN], build=None).read_text()
    (tmp_path / "a.vcf").write_text(re.sub(r"(?m)^(chr\w+\t)(\d+)", lambda m: f"{m[1]}{int(m[2]) + 700}", text))
    summary = command(f"run {cohort.options} --variants {tmp_path}/a.vcf -o {tmp_path}/out")
    assert "not used on the calls" in summary
    assert covmodel.Result.load(tmp_path / "out").calls["allele_support"].isna().all()


def test_a_plot_has_the_alleles_under_it(cohort):
    (under,) = [axes for axes in plot_region(cohort.result, f"s{PLAIN}", "G1x71").child_axes if axes.lines]
    shares = np.concatenate([line.get_ydata() for line in under.lines if line.get_marker() == "o"])
    assert len(shares) > 5


def test_the_sites_firm_up_a_mosaic(tmp_path):
    truth = Truth({"1": 900, "2": 900}, 24, depth=60)
    truth.dispersion[:] = 0.01
    people = People(truth)
    mosaics = range(6)
    for sample in mosaics:
        people.set_copies(sample, 100 + 120 * sample, 160 + 120 * sample, paternal=0.68, maternal=1)
    vcf = people.write(tmp_path / "a.vcf", people.reads(depth=150))
    with covmodel.cohort_from_array(truth.counts(), truth.targets, truth.names) as counts:
        found = [events(covmodel.Workspace(counts, variants=each).call()) for each in (None, vcf)]
    assert len(found[0]) < len(found[1])
    assert {sample for sample, *_ in found[1]} <= set(mosaics)


def test_the_pseudoautosomal_sites_tell_x0_from_xy(tmp_path):
    in_par = layout({"X": 40}, gene_gap=300_000, first=300_000)
    targets = pd.concat([layout({"1": 400, "2": 400}), in_par, layout({"X": 200}, first=9_000_000)], ignore_index=True)
    truth = Truth(targets.assign(name=""), 24, karyotypes=["X0", *["XX", "XY"] * 11, "XY"])
    truth.copies[800:840, 1:] = 2
    people = People(truth)
    vcf = people.write(tmp_path / "a.vcf", people.reads())
    with covmodel.cohort_from_array(truth.counts(), truth.targets, truth.names) as counts:
        result = covmodel.Workspace(counts, genome="GRCh38", variants=vcf).call()
    assert result.samples["sex"].tolist() == truth.karyotypes
    assert events(result) == set()
