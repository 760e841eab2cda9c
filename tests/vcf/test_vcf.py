"""The cohort's VCF."""

import shutil
from urllib.parse import quote, unquote

import pandas as pd
import pysam
import pytest

from covmodel.data import genotypes
from covmodel.vcf.contigs import contig_lengths, contig_name
from tests.support.amplicons import LAST_ROW, MIDDLE_ROW, amplicon_result
from tests.support.awkward import (
    EMPTY,
    GAPPY,
    MOSAIC,
    NAMES,
    ODD,
    ODD_CONTIG,
    PLANTED,
    TRISOMIC,
    XXY,
    X,
    Y,
    awkward_result,
    bcftools,
    carried,
    listed,
    needs_bcftools,
    read_vcf,
    rewrite,
)
from tests.support.cohorts import events


@pytest.fixture(scope="module")
def result():
    return awkward_result()


@pytest.fixture(scope="module")
def at(result):
    """Give a function that returns the record over some rows."""
    _, _, records = read_vcf(result.vcf_file)
    by_extent = {(record.contig, record.pos, int(record.info["END"])): record for record in records}
    targets = result.targets

    def record_at(first, stop):
        pos = max(targets["start"][first] - 1, 1)
        return by_extent[targets["contig"][first], pos, targets["end"][stop - 1]]

    return record_at


def bounds(record):
    """Return how far a record's event may reach beyond its first and its last base."""
    return record.pos + 1 - int(record.info["OUTER_START"]), int(record.info["OUTER_STOP"]) - int(record.info["END"])


def overlapping(path, region):
    """Return the IDs of the records that bcftools finds in a region."""
    return [line.split("\t")[2] for line in bcftools("view", "-H", "-r", region, path).splitlines()]


def test_the_alt_allele_is_for_pass_calls_and_all_of_them(result):
    assert events(result) == PLANTED
    header, samples, records = read_vcf(result.vcf_file)
    assert samples == NAMES
    assert "\a" not in header[-1]
    assert carried(samples, records) == listed(result.calls)
    assert len({record.id for record in records}) == len(records)
    assert {"##fileformat=VCFv4.3", "##contig=<ID=X,length=156040895>"} < set(header)
    for record in records:
        site = result.sites.set_index("site").loc[record.info["SITE"]]
        sign = {"<DEL>": -1, "<DUP>": 1}[record.alt]
        assert record.pos + sign * int(record.info["SVLEN"]) == int(record.info["END"])
        assert (int(record.info["CARRIERS"]), float(record.info["FREQUENCY"])) == (site.carriers, site.frequency)


@pytest.mark.parametrize(
    ("first", "stop", "expected"),
    [
        (60, 68, {0: "0/0:2", 1: "0/1:1", 2: "1/1:0", 3: "./.:1:other_call", GAPPY: "./."}),
        (60, 66, {1: "./.:1:other_call", 3: "0/1:1", EMPTY: "./.:.:failed_sample"}),
        (130, 136, {4: "0/1:3", 5: "./1:4"}),
        (400, 600, {TRISOMIC: "0/1:3", 7: "0/0:2"}),
        (452, 458, {TRISOMIC: "0/1:2"}),
        (520, 526, {TRISOMIC: "./.:.:other_call", 7: "0/1:3"}),
        (300, 306, {MOSAIC: "./.:.:other_call"}),
        (604, 610, {0: "0/0:2", 1: "0/0:2", 11: "0/1:1", XXY: "0/0:3"}),
        (X + 30, X + 36, {0: "0/0:2", 1: "0:1", 12: "0/1:1", 13: "1:0", XXY: "0/0:2"}),
        (X + 60, X + 66, {15: "1:2"}),
        (Y + 10, Y + 16, {0: ".", 1: "0:1", 17: "1:0"}),
    ],
)
def test_genotypes(at, first, stop, expected):
    fields = at(first, stop).fields
    for sample, text in expected.items():
        values = [fields[sample][key] for key in ("GT", "CN", "FT") if key in fields[sample]]
        assert ":".join(values).removesuffix(":PASS") == text


def test_samples_without_a_call_agree_with_the_genotype_table(result, at):
    table = result.genotype(result.sites.iloc[[1]])
    assert table["end"].iloc[0] == result.targets["end"][67]
    for own, row in zip(at(60, 68).fields, table.itertuples(), strict=True):
        if "FT" not in own:
            assert own.get("CN") == (None if pd.isna(row.cn) else str(row.cn))
            assert float(own.get("CNQ", 0)) == pytest.approx(min(row.quality, 99), abs=1)


def test_a_change_of_depth_without_a_pass_call_is_neither_reference_nor_a_call(result, tmp_path):
    calls = result.events.copy()
    calls.loc[calls["sample"] == NAMES[2], "filter"] = "low_quality"
    rewrite(result, tmp_path / "a.vcf.gz", calls=calls)
    assert [record.columns[2] for record in read_vcf(tmp_path / "a.vcf.gz")[2][1:3]] == ["./.:0:99:uncalled"] * 2


def test_two_calls_of_one_sample_and_extent_are_both_kept(result, tmp_path):
    calls = pd.concat([result.events, result.events.query("fraction < 1").assign(cn=0, fraction=1.0)])
    rewrite(result, tmp_path / "a.vcf.gz", calls=calls)
    assert carried(*read_vcf(tmp_path / "a.vcf.gz")[1:]) == listed(calls)


def test_a_mosaic_has_its_fraction_and_wider_ranges(at):
    record = at(200, 400)
    own = record.fields[MOSAIC]
    assert (own["GT"], own["CN"], own["CNQ"], own["QSS"]) == ("0/1", "1", ".", ".")
    assert float(own["FRACTION"]) == pytest.approx(0.4, abs=0.06)
    assert (record.info["OUTER_START"], record.info["OUTER_STOP"]) == ("1", "242193529")
    assert int(record.info["INNER_START"]) == record.pos + 1 + 16_000
    assert int(record.info["INNER_STOP"]) == int(record.info["END"]) - 16_000


def test_breakpoints_reach_the_next_targets_that_are_not_masked(at):
    assert bounds(at(452, 458)) == (1850, 1850)
    assert bounds(at(130, 136)) == (600_000 - 16_000 - 150, 1850)
    assert (at(0, 4).info["OUTER_START"], bounds(at(0, 4))[1]) == ("1", 1850)
    assert at(Y + 10, Y + 16).info["OUTER_STOP"] == "57227415"
    assert "INNER_START" not in at(452, 458).info


def test_no_standard_field_widens_a_call(result):
    for record in read_vcf(result.vcf_file)[2]:
        assert not {"CIPOS", "CIEND"} & set(record.info)


def test_no_genotype_has_more_than_two_alleles(result):
    assert max(own["GT"].count("/") for record in read_vcf(result.vcf_file)[2] for own in record.fields) == 1


def test_without_a_build_no_length_or_bound_is_made_up(result, tmp_path):
    rewrite(result, tmp_path / "a.vcf.gz", genome=None)
    header, _, records = read_vcf(tmp_path / "a.vcf.gz")
    assert "##contig=<ID=Y>" in header
    assert ["OUTER_STOP" in record.info for record in records if record.contig == "Y"] == [False]


def test_a_contig_without_a_length_is_declared_only_for_its_records(result, tmp_path):
    def last_contig(**changes):
        rewrite(result, tmp_path / "a.vcf.gz", **changes)
        return [line for line in read_vcf(tmp_path / "a.vcf.gz")[0] if line.startswith("##contig")][-1]

    calls = result.events[result.events["contig"] != ODD_CONTIG]
    sites = result.site_events[result.site_events["contig"] != ODD_CONTIG]
    assert last_contig(calls=calls, sites=sites) == "##contig=<ID=Y,length=57227415>"
    assert last_contig() == f"##contig=<ID={quote(ODD_CONTIG)}>"
    assert last_contig(aligned_lengths={ODD_CONTIG.upper(): 4_000_000}).endswith(",length=4000000>")


@pytest.mark.parametrize(
    ("contig", "genome", "aligned_lengths", "length"),
    [
        ("chrM", "GRCh38", {}, 16569),
        ("MT", "GRCh37", {}, 16569),
        ("chrM", "GRCh37", {}, 16571),
        ("chrM", "GRCh37", {"MT": 16569}, 16569),
        ("chr1", None, {"1": 5000}, 5000),
        ("chr1", None, {"1": 150}, None),
        ("chrM", None, {}, None),
    ],
)
def test_a_length_comes_from_the_alignments_or_else_the_build(contig, genome, aligned_lengths, length):
    targets = pd.DataFrame({"contig": [contig], "start": 100, "end": 200})
    assert contig_lengths(targets, genome, aligned_lengths) == {contig: length}


def test_names_in_records_come_back(at):
    assert at(ODD + 2, ODD + 8).contig == ODD_CONTIG
    assert unquote(at(60, 68).info["GENES"]) == "=A;B c%"


def test_frequency_counts_carriers_of_every_extent(result, at):
    assert at(60, 66).id == f"{at(60, 68).id}.2"
    assert at(60, 66).info["FREQUENCY"] == at(60, 68).info["FREQUENCY"] == "0.1"  # 3 of 30


def test_the_text_is_the_same_however_the_work_is_cut(result, tmp_path, monkeypatch):
    def one_at_a_time(_genotyper, first_j, _stop_j):
        return [slice(j, j + 1) for j in range(len(first_j))]

    monkeypatch.setattr(genotypes.Genotyper, "batches", one_at_a_time)
    monkeypatch.setattr("covmodel.blocks.store.MatrixStore.tile_samples", 16)
    monkeypatch.setattr("covmodel.vcf.cohort.TASK_GENOTYPES", 100)
    assert list(rewrite(result, tmp_path / "a.vcf.gz")) == list(result.sites["callable"])
    assert read_vcf(tmp_path / "a.vcf.gz") == read_vcf(result.vcf_file)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.vcf.gz", "a.vcf.gz.tbi"]
    with pysam.TabixFile(str(tmp_path / "a.vcf.gz")) as indexed:
        for record in read_vcf(result.vcf_file)[2]:
            found = indexed.fetch(contig_name(record.contig), record.pos - 1, record.pos)
            assert record.id in [line.split("\t")[2] for line in found]


@needs_bcftools
def test_bcftools_takes_it_without_a_warning(result, tmp_path):
    result.save(tmp_path / "out")
    path = tmp_path / "out" / "calls.vcf.gz"
    _, _, records = read_vcf(path)
    bcftools("view", "-Ob", "-o", tmp_path / "a.bcf", path)
    assert bcftools("index", "-n", path) == f"{len(records)}\n"
    for record in records:
        assert record.id in overlapping(path, f"{quote(record.contig)}:{record.info['END']}")
    for test in ('FMT/FT="PASS"', 'GT~"1"'):
        assert len(bcftools("query", "-i", test, "-f", "[%CN\n]", tmp_path / "a.bcf").split()) == len(PLANTED)
    for kind in ("--tbi", "--csi"):
        bcftools("index", "-f", kind, shutil.copy(path, tmp_path))


@needs_bcftools
def test_no_calls_give_a_header_alone(result, tmp_path):
    path = tmp_path / "a.vcf.gz"
    assert not len(rewrite(result, path, calls=result.events[:0], sites=result.site_events[:0]))
    assert bcftools("view", "-H", path) == bcftools("view", "-H", "-r", "1", path) == ""


def test_a_record_among_overlapping_amplicons_is_genotyped_on_its_own():
    result = amplicon_result()
    _, _, records = read_vcf(result.vcf_file)
    assert [record.pos + 1 for record in records] == result.targets["start"][[MIDDLE_ROW, LAST_ROW]].tolist()
    for carrier, record in enumerate(records):
        assert [sample for sample, own in enumerate(record.fields) if own["GT"] != "0/0"] == [carrier]
        assert bounds(record) == (0, 0)


def test_an_uncalled_loss_of_one_amplicon_is_not_reference(tmp_path):
    """Give the call of s0 to another sample. Over all amplicons that it overlaps, s0 would pass for normal."""
    result = amplicon_result()
    on_middle = result.events[(result.events["sample"] == "s0") & (result.events["first"] == MIDDLE_ROW)]
    calls = pd.concat([result.events.drop(on_middle.index), on_middle.assign(sample="s5")])
    rewrite(result, tmp_path / "a.vcf.gz", calls=calls)
    own = read_vcf(tmp_path / "a.vcf.gz")[2][0].fields[0]
    assert (own["CN"], own["FT"]) == ("1", "uncalled")
