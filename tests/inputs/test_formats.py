"""One cohort in every count format, and other tools' real files."""

import csv
import gzip
import io
import json

import h5py
import numpy as np
import pandas as pd
import pytest

from covmodel import Workspace
from covmodel.blocks.store import MISSING
from covmodel.core.log import RunLog
from covmodel.errors import InputError
from covmodel.inputs.cohort import cohort_from_frame, read_cohort
from covmodel.inputs.columns import Columns
from covmodel.inputs.counts import formats, ordering, sharing_out, text_rows
from covmodel.simulate.cohort import simulate
from tests.support.cohorts import SHARED, needs_shared
from tests.support.inputs import (
    contents,
    counts_of,
    write_file,
)

SIMULATION = simulate(12, 300)

NAMES = SIMULATION.samples["sample"].tolist()

MATRIX = SIMULATION.counts().sort_values("contig", kind="stable")  # as tools order them: 1, 10, 11, ...

TARGETS = MATRIX.iloc[:, :4]

BED = TARGETS.assign(start=MATRIX["start"] - 1)

LENGTH = MATRIX["end"] - MATRIX["start"] + 1

DEPTHS = (MATRIX[NAMES] * 100).div(LENGTH + 100, axis=0).round(2)

LOCI = MATRIX["contig"] + ":" + MATRIX["start"].astype(str) + "-" + MATRIX["end"].astype(str)


def write(path, frame, header=True, above="", sep="\t"):
    """Write a table below the lines `above`, gzipped if its name says so."""
    text = (above + frame.to_csv(sep=sep, index=False, header=header, float_format="%.2f")).encode()
    path.write_bytes(gzip.compress(text) if path.suffix == ".gz" else text)
    return path


def target_table(folder):
    write(folder / "counts.tsv", MATRIX, ["contig", "start", "stop", "name", *NAMES], "# a comment\n")


def gatk_sv(folder):
    write(folder / "cohort.rd.txt.gz", BED.iloc[:, :3].join(MATRIX[NAMES]), ["#Chr", "Start", "End", *NAMES])


def gatk_tsv(folder):
    for index, name in enumerate(NAMES):
        above = "@HD\tVN:1.6\n" + "@SQ\tSN:1\tLN:9\n" * index + f"@RG\tID:GATKCopyNumber\tSM:{name}\n"
        table = MATRIX[["contig", "start", "end", name]]
        write(folder / f"{index:02}.tsv", table, ["CONTIG", "START", "END", "COUNT"], above)


def gatk_hdf5(folder):
    codes, contigs = pd.factorize(MATRIX["contig"])
    for index, name in enumerate(NAMES):
        with h5py.File(folder / f"{index:02}.hdf5", "w") as file:
            file["sample_metadata/sample_name"] = [name]
            file["intervals/indexed_contig_names"] = list(contigs)
            file["intervals/transposed_index_start_end"] = np.array([codes, MATRIX["start"], MATRIX["end"]], float)
            file["counts/values"] = np.array([MATRIX[name]], float)


def xhmm(folder):
    write(folder / "DATA.RD.txt", DEPTHS.T.reset_index(), ["GATK._mean_cvg", *LOCI])


def depth_of_coverage(folder):
    for batch, (names, sep) in enumerate([(NAMES[:5], "\t"), (NAMES[5:], ",")]):
        table = {"Target": LOCI, "total_coverage": 9, "average_coverage": 0.5}
        for name in names:
            table |= {f"{name}_total_cvg": 7, f"{name}_mean_cvg": DEPTHS[name], f"{name}_granular_Q1": ">500"}
        write(folder / f"{batch}.sample_interval_summary", pd.DataFrame(table), sep=sep)
        (folder / f"{batch}.sample_statistics").write_text("Source_of_reads\tfrom_0_to_1)\n")


def cnvkit(folder):
    for name in NAMES:
        table = BED.assign(depth=DEPTHS[name], log2=-20)
        for kind, rows in (("target", table), ("antitarget", table[:3])):
            write(folder / f"{name}.{kind}coverage.cnn", rows, ["chromosome", "start", "end", "gene", "depth", "log2"])


def mosdepth(folder):
    for index, name in enumerate(NAMES):
        write(folder / f"{name}.regions.bed.gz", BED.iloc[:, : 3 + index % 2].assign(depth=DEPTHS[name]), False)
        for sidecar in ("regions.bed.gz.csi", "mosdepth.summary.txt", "mosdepth.global.dist.txt", "per-base.bed.gz"):
            (folder / f"{name}.{sidecar}").write_text("1\t0\t9\t0\n")


def featurecounts(folder):
    table = TARGETS[["name", "contig", "start", "end"]].assign(strand="+", length=LENGTH).join(MATRIX[NAMES])
    header = ["Geneid", "Chr", "Start", "End", "Strand", "Length", *(f"/data/{name}.bam" for name in NAMES)]
    write(folder / "counts.txt", table, header, '# Program:featureCounts v2.0.3; Command:"featureCounts" "-f"\n')
    (folder / "counts.txt.summary").write_text("Status\ta.bam\n")


def multicov(folder):
    beds = [BED.iloc[:, :3], BED, BED.assign(score=0, strand="+")]
    beds.append(beds[2].assign(thick_start=BED["start"], thick_end=BED["end"], colour=0))
    for index, name in enumerate(NAMES):
        write(folder / f"{name}.multicov.txt", beds[index % 4].join(MATRIX[name]), False)


def dragen(folder):
    for name in NAMES:
        table = BED.join(MATRIX[name]).assign(improper_pairs=MATRIX[name] // 9)
        header = ["contig", "start", "stop", "name", name, "improper_pairs"]
        write(folder / f"{name}.target.counts.gz", table, header, "#DRAGENVersion=4\n")


def deeptools(folder):
    header = ["#'chr'", *(f"'{name}'" for name in ["start", "end", *NAMES])]
    write(folder / "counts.tab", BED.iloc[:, :3].join(MATRIX[NAMES].astype(float)), header)


def exomedepth(folder):
    table = MATRIX.rename(columns={"contig": "space", "name": "names"}).assign(width=LENGTH, chromosome=BED["contig"])
    table.to_csv(folder / "counts.csv", quoting=csv.QUOTE_NONNUMERIC)


def codex(folder):
    table = MATRIX[NAMES].set_index(LOCI.rename(None))
    table.iloc[:, :4].to_csv(folder / "0.csv")
    table.iloc[:, 4:8].to_csv(folder / "1.txt", sep="\t", index_label=False)
    table.iloc[:, 8:].reset_index(names="Target").to_csv(folder / "2.csv")


def clincnv(folder):
    table = BED.iloc[:, :3]
    write(folder / "0.cov", table.join(DEPTHS[NAMES[0]]), ["#chr", "start", "end", NAMES[0]])
    write(folder / "1.cov", table.join(DEPTHS[NAMES[1:4]]), ["chr", "start", "end", *NAMES[1:4]])
    write(folder / "2.txt", table.join(DEPTHS[NAMES[4:]]), ["X.chr", "start", "end", *NAMES[4:]])


def parquet(folder):
    MATRIX.astype({"contig": "category", NAMES[0]: float, NAMES[1]: "uint16"}).to_parquet(folder / "counts.parquet")


def stores_and_a_file(folder):
    for index in (0, 1):
        cohort_from_frame(TARGETS.join(MATRIX[NAMES[4 * index : 4 * index + 4]])).save(folder / f"{index}.zarr")
    write(folder / "2.tsv", TARGETS.join(MATRIX[NAMES[8:]]))


TEXT_FORMATS = [target_table, gatk_sv, gatk_tsv, xhmm, depth_of_coverage, cnvkit, mosdepth, featurecounts, multicov]
TEXT_FORMATS += [dragen, deeptools, exomedepth, codex, clincnv]


@pytest.fixture(scope="module")
def names_bed(tmp_path_factory):
    return write(tmp_path_factory.mktemp("bed") / "targets.bed", BED, False)


@pytest.fixture(scope="module")
def clean():
    return cohort_from_frame(MATRIX)


@pytest.mark.parametrize("write_format", [*TEXT_FORMATS, gatk_hdf5, parquet, stores_and_a_file])
def test_every_format_gives_the_same_cohort(tmp_path, monkeypatch, write_format, names_bed, clean):
    monkeypatch.setattr(sharing_out, "MAX_SMALL_GROUPS", 3)
    monkeypatch.setattr(ordering, "COPIED_STRIPE_CELLS", 1000)
    write_format(tmp_path)
    cohort = read_cohort(tmp_path, targets=names_bed, threads=2)
    np.testing.assert_array_equal(counts_of(cohort), SIMULATION.counts()[NAMES])
    pd.testing.assert_frame_equal(cohort.targets.iloc[:, :4], SIMULATION.targets.iloc[:, :4])
    assert cohort.samples["sample"].tolist() == NAMES
    assert cohort.fingerprint == clean.fingerprint
    assert len(cohort.notes) <= 4
    assert list(cohort.scratch.iterdir()) == [cohort.store.path]


def save_from_spreadsheet(path):
    """Save a table again with semicolons, decimal commas, a byte-order mark, and an empty row and column."""
    data = path.read_bytes()
    if data.startswith(b"\x1f"):
        data = gzip.decompress(data)
    text = data.decode()
    rows = list(csv.reader(text.splitlines(), delimiter="\t" if "\t" in text else ","))
    width = max(map(len, rows)) + 1
    saved = io.StringIO()
    writer = csv.writer(saved, delimiter=";")
    for row in [*rows, []]:
        fields = [field.replace(".", ",") if field[:1].isdigit() else field for field in row]
        writer.writerow(fields + [""] * (width - len(row)))
    path.write_bytes(saved.getvalue().encode("utf-8-sig"))


@pytest.mark.parametrize("write_format", TEXT_FORMATS)
def test_every_format_survives_a_spreadsheet(tmp_path, write_format, names_bed, clean):
    write_format(tmp_path)
    for path in tmp_path.iterdir():
        save_from_spreadsheet(path)
    assert read_cohort(tmp_path, targets=names_bed).fingerprint == clean.fingerprint


def test_a_selection_of_a_store_of_depths_gives_the_same_calls(tmp_path, names_bed):
    mosdepth(tmp_path)
    read_cohort(tmp_path, targets=names_bed).save(tmp_path / "cohort.zarr")
    view = read_cohort(tmp_path / "cohort.zarr", exclude_regions="2", exclude_samples=NAMES[3])
    plain = cohort_from_frame(MATRIX[MATRIX["contig"] != "2"].drop(columns=NAMES[3]))
    found = Workspace(view, threads=1, genome="GRCh37").call().calls
    expected = Workspace(plain, threads=1, genome="GRCh37").call().calls
    assert len(expected) > 10
    pd.testing.assert_frame_equal(found, expected)


def read_texts(folder, *texts, suffix=".tsv"):
    """Read some texts as the files a, b and c of one folder."""
    for name, text in zip("abc", texts, strict=False):
        write_file(folder, text, f"{name}{suffix}")
    return read_cohort(folder)


def test_multicov_names_samples_by_their_columns(tmp_path):
    cohort = read_texts(tmp_path, "chr1\t0\t9\tG\t0\t+\t5\t6\n")
    assert cohort.samples["sample"].tolist() == ["a.column7", "a.column8"]
    assert cohort.targets.iloc[0, :4].tolist() == ["chr1", 1, 9, "G"]
    assert "0-based" in cohort.notes[0]


def test_a_missing_count_in_the_first_row_hides_no_sample(tmp_path):
    cohort = read_texts(tmp_path, "1\t0\t9\t7\t1e+05\tNA\t6\n1\t9\t19\tG\t1\t2\t3\n1\t19\t29\tG\t4\t5\t6\n")
    assert counts_of(cohort).tolist() == [[100000, MISSING, 6], [1, 2, 3], [4, 5, 6]]


def test_loci_as_r_writes_them(tmp_path):
    cohort = read_texts(tmp_path, 'Counts\n"A 1" "B"\n"1:1e+05-100200" 5 NA\n"1:5-9" 1 2\n')
    assert contents(cohort) == ([["1", 5, 9, ""], ["1", 100000, 100200, ""]], ["A 1", "B"], [[1, 2], [5, MISSING]])


def test_the_combined_counts_of_dragen_are_0_based(tmp_path):
    cohort = read_texts(tmp_path, "contig\tstart\tstop\tname\tA\tB\n1\t4\t9\ttarget-wes-1-4\t1\t2\n")
    assert cohort.targets["start"].tolist() == [5]


def test_whole_numbers_are_not_the_depths_of_clincnv(tmp_path):
    with pytest.raises(InputError, match="these are whole numbers"):
        read_texts(tmp_path, "chr\tstart\tend\tA\n1\t4\t9\t700\n", suffix=".cov")


@pytest.mark.parametrize(("scale", "doubt"), [(100, "sums of bases"), (0.2, "rounded mean depths")])
def test_other_measures_do_not_pass_for_counts(tmp_path, scale, doubt):
    values = np.random.default_rng(1).poisson(100, (len(BED), len(NAMES))) * scale
    table = BED.join(pd.DataFrame(values.astype(int), columns=NAMES))
    with pytest.raises(InputError, match=doubt):
        read_cohort(write(tmp_path / "a.txt", table, header=False))
    assert doubt in read_cohort(write(tmp_path / "b.bed", table)).notes[-1]
    assert len(read_cohort(write(tmp_path / "c.multicov.txt", table, header=False)).samples) == len(NAMES)


def test_a_file_named_as_a_bed_is_0_based_whatever_its_header(tmp_path):
    assert read_texts(tmp_path, "chr\tstart\tend\tA\n1\t4\t9\t1\n", suffix=".bed").targets["start"].tolist() == [5]


def test_an_empty_depth_is_a_no_call_and_a_hash_may_start_a_name(tmp_path):
    cohort = read_texts(tmp_path, "Matrix\t1:101-200\t1:7\n# remark\n#1\t10.26\t\nB\tNaN\t100\n")
    assert counts_of(cohort).tolist() == [[MISSING, 101], [21, MISSING]]
    assert cohort.samples["sample"].tolist() == ["#1", "B"]


def counted(recipe, *samples, duplicated=""):
    """Return a matrix of one target, as `covmodel count` would write it with this recipe."""
    above = f"#covmodel-recipe {json.dumps(recipe)}\n" if recipe else ""
    header = "\t".join(["contig", "start", "end", "duplicated", *samples])
    return f"{above}{header}\n1\t1\t9\t{duplicated}" + "\t5" * len(samples) + "\n"


RECIPE = {"assay": "capture", "padding": 250}

GATK = "@RG\tID:x\tSM:G\nCONTIG\tSTART\tEND\tCOUNT\n1\t1\t9\t5\n"


def test_recipes_are_kept_and_duplicated_is_averaged_over_samples(tmp_path):
    files = counted(RECIPE, "A", duplicated=1), counted(RECIPE, "B", "C", "D", duplicated=0.2), counted(RECIPE, "E")
    read_texts(tmp_path, *files).save(tmp_path / "cohort.zarr")
    cohort = read_cohort(tmp_path / "cohort.zarr")
    assert cohort.recipe == RECIPE
    assert cohort.targets["duplicated"].tolist() == pytest.approx([0.4])
    (tmp_path / "new.tsv").write_text(counted(RECIPE | {"padding": 0}, "F"))
    with pytest.raises(InputError, match=r"cohort\.zarr and .*new\.tsv .* recipes: padding is 250 and 0\. "):
        read_cohort([tmp_path / "cohort.zarr", tmp_path / "new.tsv"])


@pytest.mark.parametrize("delimiter", "\t,;")
def test_a_recipe_survives_a_spreadsheet(tmp_path, delimiter):
    rows = [(line.split("\t") + [""] * 5)[:5] for line in counted(RECIPE, "A").splitlines()]
    saved = io.StringIO()
    csv.writer(saved, delimiter=delimiter).writerows(rows)
    assert read_texts(tmp_path, saved.getvalue()).recipe == RECIPE


def test_a_matrix_of_unknown_rule_joins_a_tool_with_a_note(tmp_path):
    assert "a.tsv does not say how it was counted" in read_texts(tmp_path, counted(None, "A"), GATK).notes[-1]


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        ([counted(None, "A"), counted(RECIPE, "B")], r"b\.tsv records the recipe .*a\.tsv has none"),
        ([counted(RECIPE, "A"), GATK], r"a\.tsv records the recipe .*b\.tsv has none"),
        ([counted(None, "A"), GATK, "1\t0\t9\t2.50\n"], r"b\.tsv was counted by GATK .*c\.tsv by mosdepth"),
        ([counted(RECIPE, "A").replace("}", "")], "recipe line is damaged"),
        (["@RG\tID:y\tSM:H\n" + GATK], "several samples"),
        (["chromosome\tstart\tend\tgene\tlog2\tdepth\tspread\n1\t0\t9\t-\t0\t1\t1\n"], "pooled reference"),
        (["chromosome\tstart\tend\tgene\tlog2\n1\t0\t9\t-\t0\n"], "a file without depths"),
        (["Geneid\tChr\tStart\tEnd\tStrand\tLength\ta.bam\nG\t1;1\t1;9\t5;12\t+;+\t9\t3\n"], "line 2: .* with -f"),
        (["Matrix\t1:1-5\t1:7-9\nA\t1\t-0.01\n"], "line 2, column 3: .*'A' is -0.01, which is negative"),
        (["Matrix\t1:1-5\t1:7-9\nA\t1\t2\nA\t1\t2\n"], "line 3: the sample name 'A' is repeated"),
        (["Matrix\t1:1-5\t1:7-9\t1:x\nA\t1\t2\t3\n"], "line 1, column 4: the target is '1:x'"),
        (["Matrix\t1:1-5\t1:7-9\nA\t1\t2\nTotal\t1\t2\n"], "line 3: 'Total' looks like a summary"),
        (["GATK._total_cvg\t1:1-5\t1:7-9\nA\t1\t2\n"], "sums bases"),
        (["1\t0\t9\t2.50\t3.10\n"], "line 1: .* is 2.5, not a whole number"),
        (["1\t0\t9\tG\n"], "intervals without counts"),
        (["@SQ\tSN:1\tLN:9\n1\t1\t9\t+\t88\n"], "intervals without counts"),
        (["1\t0\t9\t1\t2\n1\t9\t19\t1\n"], "line 2: the row has 4 columns, but the first has 5"),
        (["#Chromosom\tVon\tBis\tA\n1\t0\t9\t5\n"], "may be a header"),
        (["Chromosom Von Bis A\n1 0 9 5\n"], "may be a header"),
        (["".join(f"{row} 1 100 200 5\n" for row in range(1, 7))], "seems to number the rows"),
        (["1\t0\t9\t1,234\t7\n"], "thousands separator"),
        (["#chrom\tchromStart\tchromEnd\ta.bam_cov\n1\t0\t9\t500\n"], "samtools bedcov"),
        (["contig\tstart\tend\tA\n1\t1\t9\t5\t6\n1\t11\t19\t5\t6\n"], "line 2: the row has 5 columns"),
        (["Target\tA\n1:1-9\t5\t6\n1:11-19\t5\t6\n"], "one column more than the header"),
        ([",A,B,C\n,F,M,unknown\n1:1-9,5,6,7\n"], "line 1: .* does not name the columns"),
        ([b"PAR1" + bytes(40)], "not a whole Parquet file"),
        ([b"\x89HDF\r\n\x1a\n" + bytes(40)], "not a whole CollectReadCounts HDF5 file"),
    ],
)
def test_refusals(tmp_path, texts, message):
    with pytest.raises(InputError, match=message):
        read_texts(tmp_path, *texts)


# A row of each file as its tool wrote it, in 1-based coordinates, with the first sample's count.
REAL = {
    "cnvkit/female01.targetcoverage.cnn": ("female01", 34654, ["1", 65515, 65623], round(126.908 * 2.09)),
    "cnvkit/male01.targetcoverage.cnn": ("male01", 34654, ["1", 65515, 65623], round(174.982 * 2.09)),
    "cnvkit/male01.antitargetcoverage.cnn": ("male01", 3138, ["1", 10501, 65014], round(28.5573 * 546.14)),
    "featurecounts/NA12878.featureCounts.txt": ("NA12878", 7, ["20", 68099, 68660], 18),
    "gatk-sv/test.HG00096.rd.txt.gz": ("HG00096", 5014, ["chr1", 10362291, 10364290], 501),
    "gatk-sv/test_hg38.rd.txt.gz": ("HG00096", 20002, ["chr21", 24999909, 25000008], 18),
    "gatk/SAMPLE_00*": ("SAMPLE_000", 510, ["1", 68993, 70105], 1114),
    "gatk/collect*expected.tsv": ("NA12878", 7, ["20", 68099, 68660], 14),
    "gatk/denoise-*deduplicated.tsv": ("HCC1143 BL", 94, ["20", 60001, 70000], 522),
    "gatk/denoise-*deduplicated.hdf5": ("HCC1143 BL", 94, ["20", 60001, 70000], 522),
    "gatk/simple*.tsv": ("test-sample", 16, ["20", 150001, 160000], 72),
    "gatk/simple*.tsv.gz": ("test-sample", 16, ["20", 150001, 160000], 72),
    "gatk/simple*.hdf5": ("test-sample", 16, ["20", 150001, 160000], 72),
    "mosdepth/NA12878.regions.bed.gz": ("NA12878", 7, ["20", 68099, 68660], round(2.55 * 6.62)),
    "mosdepth/full-wgs.regions.bed.gz": ("full-wgs", 5916, ["1", 2488048, 2488227], round(123.33 * 2.8)),
    "xhmm/DATA.RD.txt": ("HG00107", 300, ["22", 16448825, 16449023], round(18.31 * 2.99)),
    "../simulated-100/learning_combined_read_counts.tsv": ("learning_SAMPLE_0", 518, ["1", 30365, 30503], 160),
}


@needs_shared
@pytest.mark.parametrize("pattern", REAL)
def test_real_files(pattern):
    sample, n_targets, interval, count = REAL[pattern]
    cohort = read_cohort(sorted((SHARED / "data" / "formats").glob(pattern)))
    (row,) = np.flatnonzero((cohort.targets.iloc[:, :3] == interval).all(axis=1))
    assert cohort.samples["sample"][0] == sample
    assert len(cohort.targets) == n_targets
    assert cohort.store.read([row])[0, 0] == count


def test_a_new_format_needs_only_a_row_and_a_reader(tmp_path, monkeypatch):
    def is_tally(first_row):
        return first_row.is_header and first_row.cells == ["where", "reads"]

    def read_tally(table, job):
        columns = Columns(names=table.names, roles={"locus": 0}, samples=[1], zero_based=False)
        layout = text_rows.Layout(columns=columns, samples=[text_rows.sample_of_file(table)], counted_by="tally")
        return text_rows.read_rows(table, layout, job)

    path = write_file(tmp_path, "where,reads\nchr2:5,7\nchr1:1,3\n", "S1.csv")
    with pytest.raises(InputError, match="there is no header"):
        read_cohort(path)
    row = formats.TextFormat(name="tally", matches=is_tally, read=read_tally)
    monkeypatch.setattr(formats, "COUNT_FORMATS", (row, *formats.COUNT_FORMATS))
    assert contents(read_cohort(path)) == ([["chr1", 1, 1, ""], ["chr2", 5, 5, ""]], ["S1"], [[3], [7]])


def test_the_log_tells_what_was_read(tmp_path, names_bed):
    mosdepth(tmp_path)
    with RunLog().recording() as log:
        read_cohort(tmp_path, targets=names_bed, threads=2)
    assert f"300 targets from {names_bed}" in log.text
    assert f"{NAMES[-1]}.regions.bed.gz (mosdepth): 1 samples x 300 targets" in log.text
    assert "and 11 more (mosdepth: 12)" in log.text
    assert "12 samples x 300 targets" in log.text
