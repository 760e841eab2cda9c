import gzip
import shutil
from urllib.parse import quote, unquote

import numpy as np
import pandas as pd
import pytest

from covmodel import InputError
from covmodel.blocks.pool import Pool
from covmodel.data import genotypes
from covmodel.data.evidence import EvidenceStore
from covmodel.genome.target_index import TargetIndex
from covmodel.hmm.emissions import log_likelihoods
from covmodel.io import bgzf
from covmodel.vcf import cohort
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
)
from tests.support.cohorts import events


@pytest.fixture(scope="module")
def result():
    return awkward_result()


@pytest.fixture(scope="module")
def at(result):
    """The record over some rows."""
    records = {(r.contig, r.pos, int(r.info["END"])): r for r in read_vcf(result.vcf_file)[2]}
    contig, start, end = (result.targets[name] for name in ("contig", "start", "end"))
    return lambda first, stop: records[contig[first], max(start[first] - 1, 1), end[stop - 1]]


def rewrite(result, path, **changes):
    tables = {name: getattr(result, name) for name in ("calls", "sites", "samples", "targets")}
    return cohort.write_vcf(Pool(None, 1), result.evidence, path, **tables | changes, genome="GRCh38")


def overlapping(path, region):
    return [line.split("\t")[2] for line in bcftools("view", "-H", "-r", region, path).splitlines()]


def test_the_alt_allele_is_for_pass_calls_and_all_of_them(result):
    assert events(result) == PLANTED
    header, samples, records = read_vcf(result.vcf_file)
    assert samples == NAMES
    assert "\a" not in header[-1]
    assert carried(samples, records) == listed(result.calls)
    assert len({record.id for record in records}) == len(records)
    assert {"##fileformat=VCFv4.4", "##contig=<ID=X,length=156040895>"} < set(header)
    for record in records:
        site = result.sites.set_index("site").loc[record.info["SITE"]]
        assert record.pos + int(record.info["SVLEN"]) == int(record.info["END"])
        assert (int(record.info["CARRIERS"]), float(record.info["FREQUENCY"])) == (site.carriers, site.frequency)


@pytest.mark.parametrize(
    ("first", "stop", "expected"),
    [
        (60, 68, {0: "0/0:2", 1: "0/1:1", 2: "1/1:0", 3: "./.:1:other_call", GAPPY: "./."}),
        (60, 66, {1: "./.:1:other_call", 3: "0/1:1", EMPTY: "./.:.:failed_sample"}),
        (130, 136, {4: "0/1:3", 5: "./1:4"}),
        (400, 600, {TRISOMIC: "0/1:3", 7: "0/0:2"}),
        (452, 458, {TRISOMIC: "0/0/1:2"}),
        (520, 526, {TRISOMIC: "././.:.:other_call", 7: "0/1:3"}),
        (300, 306, {MOSAIC: "./.:.:other_call"}),
        (604, 610, {0: "0/0:2", 1: "0/0:2", 11: "0/1:1", XXY: "0/0/0:3"}),
        (X + 30, X + 36, {0: "0/0:2", 1: "0:1", 12: "0/1:1", 13: "1:0", XXY: "0/0:2"}),
        (X + 60, X + 66, {15: "1:2"}),
        (Y + 10, Y + 16, {0: ".", 1: "0:1", 17: "1:0"}),
    ],
)
def test_genotypes(at, first, stop, expected):
    fields = at(first, stop).fields
    for sample, text in expected.items():
        assert ":".join(v for key, v in fields[sample].items() if key in ("GT", "CN", "FT") and v != "PASS") == text


def test_samples_without_a_call_agree_with_the_genotype_table(result, at):
    table = result.genotype(result.sites.iloc[[1]])
    assert table["end"].iloc[0] == result.targets["end"][67]
    for own, row in zip(at(60, 68).fields, table.itertuples(), strict=True):
        if "FT" not in own:
            assert own.get("CN") == (None if pd.isna(row.cn) else str(row.cn))
            assert float(own.get("CNQ", 0)) == pytest.approx(min(row.quality, 99), abs=1)


def test_a_change_of_depth_without_a_pass_call_is_neither_reference_nor_a_call(result, tmp_path):
    calls = result.calls.assign(filter=result.calls["filter"].mask(result.calls["sample"] == NAMES[2], "low_quality"))
    rewrite(result, tmp_path / "a.vcf.gz", calls=calls)
    assert [record.columns[2] for record in read_vcf(tmp_path / "a.vcf.gz")[2][1:3]] == ["./.:0:99:uncalled"] * 2


def test_two_calls_of_one_sample_and_extent_are_both_kept(result, tmp_path):
    calls = pd.concat([result.calls, result.calls.query("fraction < 1").assign(cn=0, fraction=1.0)])
    rewrite(result, tmp_path / "a.vcf.gz", calls=calls)
    assert carried(*read_vcf(tmp_path / "a.vcf.gz")[1:]) == listed(calls)


def test_a_mosaic_has_its_fraction_and_wider_ranges(at):
    record = at(200, 400)
    own = record.fields[MOSAIC]
    assert (own["GT"], own["CN"], own["CNQ"], own["QSS"]) == ("0/1", "1", ".", ".")
    assert float(own["FRACTION"]) == pytest.approx(0.4, abs=0.06)
    assert record.info["CIPOS"] == "-2999998,16000"
    assert record.info["CIEND"] == f"-16000,{242193529 - int(record.info['END'])}"


def test_breakpoints_reach_the_next_targets_that_are_not_masked(at):
    def ranges(first, stop):
        return at(first, stop).info["CIPOS"], at(first, stop).info["CIEND"]

    assert ranges(452, 458) == ("-1850,0", "0,1850")
    assert ranges(130, 136) == (f"-{600_000 - 16_000 - 150},0", "0,1850")
    assert ranges(0, 4) == ("0,0", "0,1850")
    assert ranges(Y + 10, Y + 16)[1] == f"0,{57227415 - 3_610_149}"


def test_names_in_records_come_back(at):
    assert at(ODD + 2, ODD + 8).contig == ODD_CONTIG
    assert unquote(at(60, 68).info["GENES"]) == "=A;B c%"


def test_frequency_counts_carriers_of_every_extent(result, at):
    assert at(60, 66).id == f"{at(60, 68).id}.2"
    assert at(60, 66).info["FREQUENCY"] == at(60, 68).info["FREQUENCY"] == "0.1"  # 3 of 30


def test_the_text_is_the_same_however_the_work_is_cut(result, tmp_path, monkeypatch):
    monkeypatch.setattr(genotypes.Genotyper, "batches", lambda _, j, __: [slice(i, i + 1) for i in range(len(j))])
    monkeypatch.setattr(genotypes, "TILE_SAMPLES", 16)
    assert list(rewrite(result, tmp_path / "a.vcf.gz")) == list(result.sites["callable"])
    assert read_vcf(tmp_path / "a.vcf.gz") == read_vcf(result.vcf_file)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.vcf.gz", "a.vcf.gz.tbi"]


@needs_bcftools
def test_bcftools_takes_it_without_a_warning(result, tmp_path):
    result.save(tmp_path / "out")
    path, (_, _, records) = tmp_path / "out" / "calls.vcf.gz", read_vcf(result.vcf_file)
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
    assert not len(rewrite(result, path, calls=result.calls[:0], sites=result.sites[:0]))
    assert bcftools("view", "-H", path) == bcftools("view", "-H", "-r", "1", path) == ""


@needs_bcftools
@pytest.mark.parametrize(("size", "suffix"), [(3_000_000, ".tbi"), (2**29 - 1, ".tbi"), (2**31 - 2, ".csi")])
def test_the_index_finds_what_a_scan_finds(tmp_path, size, suffix):
    rng, path = np.random.default_rng(size), tmp_path / "a.vcf.gz"
    contig, pos = np.repeat(["a", "b"], 300), np.sort(rng.integers(1, size, (2, 300))).ravel()
    end = np.minimum(pos + (size ** rng.uniform(0, 0.9, 600)).astype(int), size)
    lines = [f"{contig[i]}\t{pos[i]}\t{i}\tN\t<DEL>\t.\t.\tEND={end[i]};A={rng.bytes(400).hex()}\n" for i in range(600)]
    header = ["##fileformat=VCFv4.4", "##contig=<ID=a>", "##contig=<ID=b>"]
    header += [
        f'##INFO=<ID={key},Number=1,Type={of},Description="">' for key, of in (("END", "Integer"), ("A", "String"))
    ]
    with open(path, "wb") as file:
        bgzf.write_blocks(file, "\n".join([*header, "#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\n"]).encode())
        offsets = bgzf.write_blocks(file, "".join(lines).encode(), np.cumsum([0, *map(len, lines)]))
        file.write(bgzf.END_OF_FILE)
    bgzf.write_index(path, contig, pos, end, offsets)
    assert bgzf.index_of(path).suffix == suffix
    assert bcftools("index", "-n", path) == "600\n"
    for i in rng.integers(0, 600, 25):
        low = rng.choice([pos[i], end[i], (pos[i] + end[i]) // 2, rng.integers(1, size)])
        high = min(low + int(size ** rng.uniform(0, 0.9)) - 1, size)
        found = overlapping(path, f"{contig[i]}:{low}-{high}")
        assert list(map(int, found)) == list(np.flatnonzero((contig == contig[i]) & (pos <= high) & (end >= low)))


def test_bytes_that_do_not_compress_fit_their_blocks(tmp_path):
    noise = np.random.default_rng(0).bytes(200_000)
    with open(tmp_path / "a.gz", "wb") as file:
        bgzf.write_blocks(file, noise)
    assert gzip.decompress((tmp_path / "a.gz").read_bytes()) == noise


def test_genotypes_of_any_intervals_match_plain_sums(result, monkeypatch):
    monkeypatch.setattr(genotypes, "BATCH_ROWS", (16, 16))
    monkeypatch.setattr(genotypes, "TILE_SAMPLES", 20)
    rng = np.random.default_rng(0)
    first, stop = np.sort(rng.integers(0, 200, (2, 60)), axis=0) + rng.integers(0, 3, 60) * 200 + [[0], [1]]
    start, end = result.targets["start"].to_numpy()[first], result.targets["end"].to_numpy()[stop - 1]
    table = result.genotype(pd.DataFrame({"contig": first // 200 + 1, "start": start, "end": end}))
    evidence = result.evidence.read(np.arange(600))
    logs_tcs = log_likelihoods(evidence, result.evidence.baseline("tail_s")).astype(float)
    sums_jcs = np.array([logs_tcs[low:high].sum(axis=0) for low, high in zip(first, stop, strict=True)])
    others = np.logaddexp.reduce(np.sort(sums_jcs, axis=1)[:, :-1], axis=1)
    quality = np.minimum((np.logaddexp.reduce(sums_jcs, axis=1) - others) * 10 / np.log(10), 999).ravel()
    np.testing.assert_allclose(table["quality"], quality, atol=0.06)
    assert list(table["cn"].fillna(-1)) == list(np.where(quality >= 10, sums_jcs.argmax(axis=1).ravel(), -1))
    counted = [(evidence.counts_ts[low:high] >= 0).sum(axis=0) for low, high in zip(first, stop, strict=True)]
    assert list(table["targets"]) == list(np.ravel(counted))


def test_a_genotypes_ratio_is_that_of_the_call(result):
    calls = result.calls[(result.calls["sample"] == NAMES[TRISOMIC]) & (result.calls["ploidy"] == 3)]
    table = result.genotype(calls[["contig", "start", "end"]], NAMES[TRISOMIC])
    np.testing.assert_allclose(table["ratio"], calls["ratio"], atol=0.003)


def test_long_intervals_do_not_each_read_all_their_targets(result, monkeypatch):
    monkeypatch.setattr(genotypes.Genotyper, "batches", lambda _, j, __: [slice(i, i + 1) for i in range(len(j))])
    rows, read = [], EvidenceStore.read
    monkeypatch.setattr(EvidenceStore, "read", lambda store, some: rows.extend(some) or read(store, some))
    result.genotype(pd.DataFrame({"contig": ["1"] * 10, "start": 1, "end": 10**9}))
    assert len(rows) == 192 + 10 * 8


def test_rows_of_intervals_among_nested_targets():
    rng = np.random.default_rng(0)
    start = np.sort(rng.integers(1, 3000, 100))
    end = start + (500 ** rng.random(100)).astype(int)
    index = TargetIndex(pd.DataFrame({"contig": "chr1", "start": start, "end": end}))
    low = rng.integers(1, 3600, 300)
    high = low + rng.integers(0, 90, 300)
    for j, rows in enumerate(zip(*index.rows(pd.DataFrame({"contig": 1, "start": low, "end": high})), strict=True)):
        inside = np.flatnonzero(((start + end) // 2 >= low[j]) & ((start + end) // 2 <= high[j]))
        touched = np.flatnonzero((end >= low[j]) & (start <= high[j]))
        assert rows == (inside[0], inside[-1] + 1) if len(inside) else set(range(*rows)) >= set(touched)
        assert len(touched) or rows[0] == rows[1]
    for bad in (0, np.nan, "x", 9):
        with pytest.raises(InputError, match="a start of 1 or more"):
            index.rows(pd.DataFrame({"contig": ["1"], "start": [bad], "end": 5}))
