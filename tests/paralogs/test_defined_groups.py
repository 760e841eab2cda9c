"""Groups that `--paralogs` defines."""

import pytest

import covmodel
from covmodel.inputs.paralog_file import read_paralogs
from tests.paralogs.test_smn import copies_in
from tests.support.bams import write_cram
from tests.support.commands import command, refusal
from tests.support.paralogs import pair_design, random_bases

CLEAN = "group\tgene\tcontig\tstart\tend\nPMS\tPMS2\tchr7\t10001\t17000\nPMS\tPMS2CL\tchr7\t30001\t37000\n"
WHOLE = [(2, 2)] * 7 + [(1, 2), (2, 1), (3, 1), (0, 2), (2, 3)]
CONVERTED = [(2, 2), (2, 2), (1, 3), (2, 2), (2, 2), (2, 2)]
PART_DELETED = [(2, 2)] * 4 + [(1, 2)] * 2
TRUTH = {f"S{number:02}": copies for number, copies in enumerate([*WHOLE, (2, 2), (2, 2)])}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pair")
    (folder / "bams").mkdir()
    design = pair_design(folder / "genome.fa")
    for seed, (sample, copies) in enumerate(zip(TRUTH, [*WHOLE, CONVERTED, PART_DELETED], strict=True)):
        design.write_sample(folder / "bams" / f"{sample}.bam", copies, seed)
    design.write_targets(folder / "targets.bed", members=[0])
    (folder / "pair.tsv").write_text(CLEAN)
    options = f"--targets {folder}/targets.bed --paralogs {folder}/pair.tsv --reference {folder}/genome.fa"
    command(f"run {folder}/bams {options} -o {folder}/out")
    return folder


def test_the_whole_genes_are_typed_through_conversions(folder):
    assert copies_in(folder / "out") == TRUTH


def test_a_deletion_of_some_exons_is_called_and_a_conversion_is_not(folder):
    result = covmodel.Result.load(folder / "out")
    deleted = result.report("S13", ["PMS2"])["genes"][0]
    assert [(call["type"], call["exons"]) for call in deleted["calls"]] == [("DEL", ["5-6"])]
    converted = result.report("S12", ["PMS2"])["genes"][0]
    assert (converted["result"], converted["not_judged"]) == ("incomplete", ["3"])


def test_a_model_brings_its_groups_to_a_cram(folder, tmp_path):
    write_cram(folder / "bams/S09.bam", folder / "genome.fa", tmp_path / "S09.cram")
    command(f"call {tmp_path}/S09.cram --model {folder}/out/model --reference {folder}/genome.fa -o {tmp_path}/out")
    assert copies_in(tmp_path / "out") == {"S09": (3, 1)}


def test_the_differences_are_found_on_either_strand(tmp_path):
    gene = random_bases(3_000, seed=0)
    other = gene[:1_000] + "ACGT"["CGTA".index(gene[1_000])] + gene[1_001:2_000] + gene[2_004:]
    reversed_other = other[::-1].translate(str.maketrans("ACGT", "TGCA"))
    (tmp_path / "genome.fa").write_text(f">1\n{gene}\n>2\n{reversed_other}\n")
    (tmp_path / "pair.csv").write_text(f"Gene,Region\nA,chr1:1-3000\nB,chr2:1-{len(other)}\n")
    (group,) = read_paralogs(tmp_path / "pair.csv", tmp_path / "genome.fa")
    assert group.is_reverse == (False, True)
    assert group.differences == (((1_001, len(other) - 1_000), gene[1_000] + other[1_000]),)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("pair.csv", "Our genes\n\n" + CLEAN.replace("\t", ";").replace("\n", "\r\n").replace("contig", "Chr")),
        ("pair.bed", "7\t10000\t17000\tPMS2\tPMS\n7\t30000\t37000\tPMS2CL\tPMS\n"),
    ],
)
def test_the_file_may_be_saved_in_other_ways(folder, tmp_path, name, text):
    (tmp_path / name).write_text(text, newline="")
    reference = folder / "genome.fa"
    assert read_paralogs(tmp_path / name, reference) == read_paralogs(folder / "pair.tsv", reference)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CLEAN.replace("PMS\tPMS2CL", "OTHER\tPMS2CL"), "has 1 genes"),
        (CLEAN.replace("30001", "16001"), "overlaps or repeats"),
        (CLEAN.replace("chr7\t30001", "chr1\t30001"), "share no stretch"),
        (CLEAN.replace("37000", "many"), "whole bases"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(folder, tmp_path, text, cause):
    (tmp_path / "pair.tsv").write_text(text)
    options = f"--targets {folder}/targets.bed --paralogs {tmp_path}/pair.tsv --reference {folder}/genome.fa"
    assert cause in refusal(f"run {folder}/bams {options} -o {tmp_path}/out")
