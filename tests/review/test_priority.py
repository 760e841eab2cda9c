"""The lists that a lab gives, and the order for review that follows from them."""

import gzip
from dataclasses import replace
from types import SimpleNamespace

import pytest

import covmodel
from covmodel.errors import InputError
from covmodel.inputs.aliases import read_aliases
from covmodel.inputs.dosage import read_dosage
from covmodel.inputs.population import read_population
from covmodel.review.priority import priorities
from tests.support.cohorts import SHARED, Truth, needs_shared, passing, plant
from tests.support.commands import command, refusal

# A sample, the first row, the row after the last and the copies, with the priority and the reasons after "rare".
EVENTS = {
    (0, 12, 15, 1): ("high", "; loss in a dosage-sensitive gene"),
    (0, 100, 130, 1): ("medium", ""),
    (1, 13, 16, 3): ("high", "; gain in a dosage-sensitive gene"),
    (2, 10, 20, 3): ("medium", ""),
    (3, 30, 40, 3): ("high", "; gain in a dosage-sensitive gene"),
    (4, 30, 34, 3): ("medium", ""),
    (5, 52, 55, 0): ("high", "; no copy of a gene is left"),
    (6, 300, 345, 1): ("high", "; known recurrent region"),
    (7, 300, 345, 3): ("medium", ""),
    (8, 70, 72, 1): ("high", "; second CNV in the same gene"),
    (8, 77, 80, 1): ("high", "; second CNV in the same gene"),
    (9, 402, 404, 1): ("medium", ""),  # within a common CNV of many more targets
}
IN_POPULATION = (10, 400, 430, 1)
IN_COHORT = [(sample, 502, 506, 1) for sample in range(11, 19)]
HGNC = """symbol\tstatus\talias_symbol\tprev_symbol
G1x1\tApproved\t"TWO|G1x3"\tOLD1
NEW5\tApproved\tTWO\tG1x5
G1x3\tApproved\t\t
"""


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("priority")
    truth = Truth(depth=900)
    plant(truth, [*EVENTS, IN_POPULATION, *IN_COHORT])
    truth.targets.assign(**dict(zip(truth.names, truth.counts().T, strict=True))).to_csv(
        folder / "counts.csv", index=False
    )

    def place(first, stop, pattern):
        return pattern.format(*truth.interval(first, stop).iloc[0])

    bed = "chr{}\t{}\t{}\t"
    (folder / "a.bed").write_text(
        f"track name='Haploinsufficiency' db=hg38\n{place(10, 20, bed)}G1x1\t3\n{place(100, 110, bed)}G1x10\t30\n"
    )
    (folder / "triplosensitivity.bed").write_text(f"{place(30, 40, bed)}G1x3\t3\n")
    (folder / "regions.tsv").write_text(
        "#On GRCh38\n#ISCA ID\tISCA Region Name\tGenomic Location\tHaploinsufficiency Score\tTriplosensitivity Score\n"
        f"ISCA-1\t2p (includes OTHER)\t{place(300, 350, 'chr{}:{}-{}')}\t3\t0\nISCA-2\tunplaced\ttbd\t3\t3\n"
    )
    (folder / "common.csv").write_text(f"Chr;Start;End;Type;Frequency\n{place(400, 430, '{};{};{}')};loss;0,2\n")
    (folder / "hgnc.txt").write_text(HGNC)
    lists = (
        f"--dosage {folder}/a.bed {folder}/triplosensitivity.bed {folder}/regions.tsv --population {folder}/common.csv"
    )
    command(f"run {folder}/counts.csv {lists} --aliases {folder}/hgnc.txt --genome GRCh38 -o {folder}/out")
    result = covmodel.Result.load(folder / "out")
    calls = passing(result).join(result.call_rows)
    by_event = {(int(call.sample[1:]), call.first, call.stop, call.cn): call for call in calls.itertuples()}
    return SimpleNamespace(folder=folder, result=result, by_event=by_event)


@pytest.mark.parametrize("event", EVENTS)
def test_each_rare_call_has_the_priority_of_the_rule(run, event):
    call = run.by_event[event]
    assert (call.priority, call.priority_reasons) == (EVENTS[event][0], f"rare{EVENTS[event][1]}")


def test_common_and_filtered_calls_are_low(run):
    assert {run.by_event[event].priority for event in (IN_POPULATION, *IN_COHORT)} == {"low"}
    assert run.by_event[IN_POPULATION].population_frequency == 0.2
    filtered = replace(run.result, calls=run.result.calls.assign(filter="low_quality"))
    assert set(priorities(filtered)["priority"]) == {"low"}


def test_priority_outranks_quality(run):
    small, large = run.by_event[0, 12, 15, 1], run.by_event[0, 100, 130, 1]
    assert small.quality < large.quality
    assert (small.rank, large.rank, small.dosage_genes) == (1, 2, "G1x1")


def test_the_lists_are_recorded_and_can_come_with_the_report(run):
    assert len(run.result.run["inputs"]) == 6
    report = run.result.report("s0", ["G1x1"], dosage=run.folder / "triplosensitivity.bed")
    assert report["genes"][0]["calls"][0]["priority"] == "medium"
    assert [source["file"] for source in report["sources"]] == ["triplosensitivity.bed", "common.csv", "hgnc.txt"]
    assert "OTHER" not in str(run.result.report("s6", ["G2x0"]))


def test_an_alias_finds_its_gene_unless_it_may_mean_two(run):
    genes = run.result.report("s0", ["old1", "NEW5", "G1x3", "TWO"])["genes"]
    assert [gene["symbol"] for gene in genes] == ["G1x1", "G1x5", "G1x3", "TWO"]
    assert (genes[0]["result"], genes[3]["result"]) == ("cnv_found", "unknown_name")
    assert "G1x1 or G1x5" in genes[3]["note"]


def test_a_list_of_another_build_is_refused(run, tmp_path):
    message = refusal(f"run {run.folder}/counts.csv --dosage {run.folder}/a.bed --genome GRCh37 -o {tmp_path}/out")
    assert "a.bed is on GRCh38" in message


def test_a_vcf_gives_the_frequencies_of_its_passing_cnvs(tmp_path):
    records = [
        "chr1 100 a N <DEL> . PASS END=200;SVTYPE=DEL;AFR_AF=0.9;AF=0.02",
        "chr1 300 b N <DUP> . . SVTYPE=DUP;END=400;SF=1e-3",
        "chr1 500 c N <CNV> . MULTIALLELIC END=600;AF=.;CN_NONREF_FREQ=0.3",
        "chr1 700 d N <DEL> . LOW_CALL_RATE END=800;AF=0.5",
        "chr1 900 e N <INV> . PASS END=950;AF=0.5",
        "chr1 990 f N N]chr2:5] . PASS SVTYPE=BND;AF=0.5",
    ]
    text = "##fileformat=VCFv4.2\n##contig=<ID=chr1,length=248956422>\n#CHROM\n" + "\n".join(records).replace(" ", "\t")
    (tmp_path / "sv.vcf.gz").write_bytes(gzip.compress(text.encode()))
    population = read_population(tmp_path / "sv.vcf.gz")
    assert population.genome == "GRCh38"
    assert population.cnvs[["start", "end", "type", "frequency"]].to_numpy().tolist() == [
        [101, 200, "DEL", 0.02],
        [501, 600, "DEL", 0.3],
        [301, 400, "DUP", 0.001],
        [501, 600, "DUP", 0.3],
    ]


@pytest.mark.parametrize(
    ("read", "text", "cause"),
    [
        (read_population, "chr,start,end,type,frequency\n1,1,9,DEL,12\n", "line 2: '12' is not a frequency"),
        (read_population, "chr,start,end,type,af\n1,1,9,INS,.1\n1,1,9,het del,.1\n", "line 3: 'het del' is not a type"),
        (read_population, "chr,start,end,type,af\n1,1,9,<DEL>,.1\n1,,9,DEL,.1\n", "line 3: give the CNV's start"),
        (read_population, "chr,start,end,type,af\n1,1,inf,DEL,.1\n", "line 2: 'inf' is not a position"),
        (read_population, "chr,start,end\n1,1,9\n", "Start the table with"),
        (read_dosage, "chr1\t1\t9\tA\t3\n", "haploinsufficiency or triplosensitivity"),
        (read_aliases, "gene\nA\n", "Start the table with"),
    ],
)
def test_a_bad_list_is_refused_with_its_cause(tmp_path, read, text, cause):
    (tmp_path / "list.txt").write_text(text)
    with pytest.raises(InputError, match=cause):
        read(tmp_path / "list.txt")


@pytest.mark.parametrize("score", ["3", "3.00", "3,0", "3.00E+00"])
def test_a_score_is_read_in_any_number_format(score, tmp_path):
    rows = [f"A;1:1-9;{score}", "B;1:11-19;30", "C;1:21-29;Not yet evaluated"]
    (tmp_path / "genes.csv").write_text("\n".join(["Gene Symbol;Genomic Location;Haploinsufficiency Score", *rows]))
    assert list(read_dosage(tmp_path / "genes.csv").sensitive["name"]) == ["A"]


@needs_shared
def test_the_real_lists_are_read():
    folder = SHARED / "data/annotation"
    genes = read_dosage(folder / "ClinGen_haploinsufficiency_gene_GRCh37.bed")
    assert (genes.genome, len(genes.sensitive)) == ("GRCh37", 412)
    regions = read_dosage(folder / "ClinGen_region_curation_list_GRCh38.tsv")
    assert (regions.genome, regions.sensitive["is_region"].all()) == ("GRCh38", True)
    assert regions.sensitive["name"].str.contains("22q11.2").any()
    assert read_population(folder / "population_cnv_grch37.txt.gz").genome == "GRCh37"
    hgnc = read_aliases(folder / "hgnc_protein_coding.txt.gz")
    assert ["PARK2", "PRKN"] in hgnc.among({"PRKN"}).to_numpy().tolist()
    assert ["PRKN", "PARK2"] in hgnc.among({"PARK2"}).to_numpy().tolist()
