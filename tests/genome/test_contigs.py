"""The spellings of chromosomes."""

import pytest

from covmodel import InputError, Workspace, cohort_from_array, read_cohort
from covmodel.genome.accessions import build_of_accessions
from covmodel.genome.contigs import canonical_contig, renamed_numbers
from covmodel.inputs.gff import read_features
from tests.support.cohorts import Truth, passing


@pytest.mark.parametrize(
    ("name", "chromosome", "build"),
    [
        ("NC_000001.10", "1", "GRCh37"),
        ("nc_000023.11", "X", "GRCh38"),
        ("NC_000024.10", "Y", "GRCh38"),
        ("NC_060933.1", "9", "CHM13"),
        ("NC_060948.1", "Y", "CHM13"),
        ("CM000685.2", "X", "GRCh38"),
        ("CP068255.2", "X", "CHM13"),
        ("NC_000017", "17", None),
        ("NC_012920.1", "MT", None),
        ("Chr07", "7", None),
        ("NC_000067.7", "NC_000067.7", None),
    ],
)
def test_an_accession_tells_its_chromosome_and_build(name, chromosome, build):
    assert canonical_contig(name) == chromosome
    assert build_of_accessions([name]) == build


@pytest.mark.parametrize(
    ("last_base", "renamed"),
    [
        ({"1": 2e8, "23": 1.5e8, "24": 2e7}, {"23": "X", "24": "Y"}),
        ({"1": 2e8, "23": 1.5e8, "Y": 2e7}, {"23": "X"}),
        ({"1": 2e8, "23": 1.5e8, "25": 16_569}, {"23": "X", "25": "MT"}),
        ({"1": 1.5e8, "23": 5e7, "X": 1e8}, {}),
        ({"1": 1.5e8, "23": 5e7, "29": 5e7}, {}),
        ({"1": 5e7, "23": 4e7, "24": 4e7, "25": 3e7}, {}),
        ({str(number): 3e7 for number in range(1, 25)}, {}),
    ],
)
def test_other_species_keep_their_numbers(last_base, renamed):
    assert renamed_numbers(last_base) == renamed


@pytest.mark.parametrize(
    ("names", "genome"), [(["1", "2", "23", "24"], None), ([f"NC_0000{n:02}.11" for n in (1, 8, 23)], "GRCh38")]
)
def test_men_have_no_deletion_of_x_under_another_name(names, genome):
    sizes = dict(zip(["1", "2", "X", "Y"], [100, 100, 60, 16][: len(names)], strict=False))
    truth = Truth(sizes, 20)
    targets = truth.targets.assign(contig=truth.targets["contig"].map(dict(zip(sizes, names, strict=True))))
    with cohort_from_array(truth.counts(), targets, truth.names) as cohort:
        result = Workspace(cohort, threads=1).call()
        if genome:
            assert result.run["genome"] == genome
            with pytest.raises(InputError, match="the contigs of the counts are those of GRCh38"):
                Workspace(cohort, genome="hg19")
    assert list(result.samples["sex"]) == truth.karyotypes
    assert passing(result).empty


def test_targets_regions_and_annotations_may_number_x_too(tmp_path):
    (tmp_path / "counts.tsv").write_text("contig\tstart\tend\tS1\nchr1\t11\t20\t5\nchrX\t11\t20\t7\n")
    (tmp_path / "targets.bed").write_text("1\t10\t20\tA\n23\t10\t20\tB\n")
    with read_cohort(tmp_path / "counts.tsv", targets=tmp_path / "targets.bed", regions="23") as cohort:
        assert cohort.targets[["contig", "name"]].values.tolist() == [["chrX", "B"]]
    for contig in ("23", "NC_060947.1"):
        (tmp_path / "genes.gtf").write_text(f'{contig}\t.\texon\t11\t20\t.\t+\t.\tgene_id "B";\n')
        assert list(read_features(tmp_path / "genes.gtf").features["contig"]) == ["X"]
