"""Genes and exons, one patient's report, families, validation, and exports for studies."""

import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright
from typer.testing import CliRunner

from covmodel import InputError, Result, Workspace, cohort_from_array, validate
from covmodel.cli.commands import app
from covmodel.inputs.annotation import read_annotation
from covmodel.plots.places import find_rows
from tests.support.cohorts import WITH_SEX, Truth, layout, passing, plant

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
PATIENT = "<img src=x onerror=alert(1)>"
NAMES = ["mother", "father", "daughter", PATIENT, "shallow", "orphan", "failed", *(f"other{i}" for i in range(7, 40))]
MOTHER, FATHER, DAUGHTER, SON, SHALLOW, ORPHAN, FAILED = range(7)
PED = [("daughter", "father", "mother", 2), (PATIENT, "father", "mother", 1), ("orphan", "0", "shallow", 1)]
ORIGINS = {
    (SON, 12, 16, 1): "de_novo",
    (SON, 42, 46, 3): "maternal",
    (SON, 72, 76, 1): "paternal",
    (SON, 102, 106, 0): "either",
    (SON, 822, 826, 0): "maternal",  # on X, where the father's deletion cannot be his
    (SON, 852, 856, 2): "de_novo",
    (DAUGHTER, 822, 826, 0): "either",
    (DAUGHTER, 882, 886, 1): "paternal",
    (ORPHAN, 202, 206, 1): "unknown",
}
PARENTS = [(MOTHER, 42, 46, 3), (FATHER, 72, 76, 1), (MOTHER, 102, 106, 1), (FATHER, 102, 106, 1)]
PARENTS += [(MOTHER, 822, 826, 1), (FATHER, 822, 826, 0), (FATHER, 882, 886, 0)]


def covmodel(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


def annotation_text(targets, style="gtf", shift=0, header="#!genome-build GRCh38.p14"):
    """Odd genes are on the minus strand. Each has a longer transcript than MANE's, and G1x5 an untargeted exon."""
    lines = [header]
    for number, (gene, exons) in enumerate(targets.groupby(targets["name"].str.split("_").str[0], sort=False)):
        contig, places = "chr" + exons["contig"].iloc[0], list(zip(exons["start"] + 20, exons["end"] - 20, strict=True))
        places += [(places[-1][0] + 900, places[-1][1] + 900)] * (gene == "G1x5")
        whole, strand = (places[0][0], places[-1][1]), "+-"[number % 2]

        def add(kind, place, attributes, contig=contig, strand=strand):
            lines.append("\t".join(map(str, [contig, ".", kind, *np.add(place, shift), ".", strand, ".", attributes])))

        if style == "gff3":
            add("gene", whole, f"ID=gene:{number};Name={gene}")
        for name, own in ((f"long{number}", [(whole[0] - 900, whole[0] - 300), *places]), (f"mane{number}", places)):
            named, is_mane = f'gene_id "{number}"; transcript_id "{name}"; gene_name "{gene}";', "mane" in name
            linked = f"ID=transcript:{name};Parent=gene:{number};Name={gene}-201;transcript_id={name}"
            if style == "gtf":
                add("transcript", whole, named + ' tag "MANE_Select";' * is_mane)
            else:
                add("mRNA", whole, linked + ";tag=basic,MANE_Select" * is_mane)
            for place in own:
                add("exon", place, named if style == "gtf" else f"Parent=transcript:{name};Name=E1")
    return "\n".join(lines) + "\n"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, truth = tmp_path_factory.mktemp("clinic"), Truth(WITH_SEX, 40, depth=900)
    plant(truth, [*ORIGINS, *PARENTS, (SON, 18, 24, 3), (20, 30, 36, 1)])
    counts = truth.counts().astype(float)
    counts[:, FAILED] //= 12
    counts[[33, 34, 38], SON] = counts[200:210, SHALLOW] = np.nan
    truth.targets.join(pd.DataFrame(counts, columns=NAMES)).to_csv(folder / "counts.tsv", sep="\t", index=False)
    (folder / "genes.gtf").write_text(annotation_text(truth.targets))
    (folder / "family.ped").write_text("".join("\t".join(map(str, ("f", *row, 1))) + "\n" for row in PED))
    options = "--annotation", folder / "genes.gtf", "--samples", folder / "family.ped", "--genome", "GRCh38"
    covmodel("run", folder / "counts.tsv", *options, "-o", folder / "out")
    return folder


@pytest.fixture(scope="module")
def result(folder):
    return Result.load(folder / "out")


def call_at(result, sample, first):
    calls, target = passing(result), result.targets.iloc[first]
    at = (
        (calls["sample"] == NAMES[sample]) & (calls["contig"] == target["contig"]) & (calls["start"] == target["start"])
    )
    return calls[at].iloc[0]


def test_calls_have_exons_along_the_strand_of_the_mane_transcript(result):
    listed = [list(call_at(result, SON, first)[["genes", "transcripts", "exons"]]) for first in (42, 12, 18)]
    assert listed == [["G1x4", "mane4", "3-6"], ["G1x1", "mane1", "5-8"], ["G1x1,G1x2", "mane1,mane2", "1-2,1-4"]]


def test_gff3_gives_what_gtf_does(folder, tmp_path):
    text = annotation_text(layout(WITH_SEX), "gff3") + "##FASTA\n>chr1\nACGT\n"
    (tmp_path / "genes.gff3").write_bytes(text.replace("\n", "\r\n").replace("chr1\t", "NC_000001.11\t").encode())
    pd.testing.assert_frame_equal(
        *(read_annotation(path).exons for path in (tmp_path / "genes.gff3", folder / "genes.gtf"))
    )


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"header": "##description: GRCh38, mapped to GRCh37"}, "it names GRCh37"),
        ({"header": "#", "shift": 600_000}, "name one of its genes"),
        ({"header": "#", "shift": 1000}, "touch an exon"),
    ],
)
def test_an_annotation_of_another_build_is_refused(result, tmp_path, options, cause):
    (tmp_path / "other.gtf").write_text(annotation_text(layout(WITH_SEX), **options))
    with pytest.raises(InputError, match=f"another genome build.*{cause}"):
        result.report("mother", ["G1x1"], annotation=tmp_path / "other.gtf")


def test_genome_bins_are_annotated(folder):
    start = 3_590_001 + 1000 * np.arange(700)
    truth = Truth(pd.DataFrame({"contig": "chr1", "start": start, "end": start + 999}), 20)
    plant(truth, [(0, 11, 17, 1), (1, 100, 110, 1)])
    with cohort_from_array(truth.counts(), truth.targets, truth.names) as cohort:
        result = Workspace(cohort, annotation=folder / "genes.gtf").call()
    assert list(find_rows(result.targets, "g1x1", result.exons)) == list(range(10, 29))
    calls = passing(result)
    assert calls[["genes", "exons"]].to_numpy().tolist() == [["G1x1", "7-9"], ["", ""]]


def test_inheritance(result):
    assert {event: call_at(result, *event[:2])["inheritance"] for event in ORIGINS} == ORIGINS
    assert call_at(result, SON, 12)["inheritance_quality"] > 20
    assert call_at(result, MOTHER, 42)["inheritance"] == ""


@pytest.mark.parametrize("mother", ["shallow", "failed", "absent"])
def test_a_parent_without_power_never_gives_de_novo(result, tmp_path, mother):
    origins = []
    for name in ("mother", mother):
        (tmp_path / "a.ped").write_text(f"f orphan father {name} 1 2\n")
        origins.append(
            result.report("orphan", ["G1x20"], ped=tmp_path / "a.ped")["genes"][0]["calls"][0]["inheritance"]
        )
    assert origins == ["de_novo", "unknown"]


@pytest.fixture(scope="module")
def report(folder):
    (folder / "asked.csv").write_text(
        "\ufeffPanel 7\r\nId;Gene\r\n1;g1x2\r\n2;G1x3\r\n\r\n3;G1x5\r\n4;G1x6\r\n5;BRCA1\r\n"
    )
    covmodel("report", folder / "out", "--sample", PATIENT, "--genes", folder / "asked.csv", "-o", folder / "patient")
    return folder / "patient"


def test_each_requested_gene_has_a_verdict(report, result):
    findings = json.loads((report / "report.json").read_text())
    assert [(gene["gene"], gene["result"], gene["not_judged"]) for gene in findings["genes"]] == [
        ("g1x2", "cnv_found", []),
        ("G1x3", "incomplete", ["2", "6-7"]),
        ("G1x5", "incomplete", ["1"]),
        ("G1x6", "negative", []),
        ("BRCA1", "not_targeted", []),
    ]
    assert findings["genes"][0]["calls"][0]["exons"] == ["1-4"]
    assert (findings["sample"], findings["model"]) == (PATIENT, result.model.checksum)


def test_a_report_names_no_other_sample_or_gene(report):
    for name in ("report.json", "report.html"):
        text = re.sub("base64,[^']*", "", (report / name).read_text())
        assert not [other for other in (*NAMES[:3], "other2", "G1x1", "mane1") if other in text]


def test_genes_can_come_from_the_targets_names(result):
    plain = Result(**{name: getattr(result, name) for name in Result.__dataclass_fields__ if name != "exons"})
    genes = plain.report(PATIENT, ["G1x1", "G1x3", "G1x6", "G1"])["genes"]
    assert [gene["result"] for gene in genes] == ["cnv_found", "incomplete", "negative", "not_targeted"]
    assert genes[1]["not_judged"] == ["4-5", "9"]
    assert plain.report("mother", "GYx0")["genes"][0]["result"] == "not_targeted"


def test_a_failed_sample_is_never_negative(result):
    genes = result.report("failed", [f"G2x{number}" for number in range(30)])["genes"]
    assert {gene["result"] for gene in genes} == {"incomplete"}


@pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")
def test_the_page_in_a_browser(report):
    with sync_playwright() as playwright:
        page, seen = playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-gpu"]).new_page(), []
        page.on("console", lambda message: seen.append(message.text))
        page.on("request", lambda request: request.is_navigation_request() or seen.append(request.url))
        page.goto((report / "report.html").as_uri())
        assert page.text_content("h1") == f"Copy number report: {PATIENT}"
        assert page.locator(".result").all_text_contents()[::4] == ["CNV found", "Negative"]
        assert page.eval_on_selector_all("img", "images => images.map(image => image.naturalWidth > 0)") == [True]
        assert len(re.findall(rb"/Type /Page\b", page.pdf(prefer_css_page_size=True))) == 1
    assert seen == []


def test_exports_for_studies(folder, result):
    covmodel("export", folder / "out", "genes", "plink", "-o", folder / "study")
    genes = pd.read_csv(folder / "study/genes.tsv.gz", sep="\t", index_col="gene", dtype={"contig": str})
    assert len(genes) == 94
    assert list(genes.loc[["G1x1", "G1x4", "G1x10", "G1x6", "GXx0", "GXx5"], PATIENT]) == [1, 3, 0, 2, 1, 2]
    assert genes["failed"].isna().all()
    assert list(genes["shallow"][["G1x20", "G1x21"]].fillna(-1)) == [-1, 2]

    cnv = pd.read_csv(folder / "study/calls.cnv", sep=r"\s+")
    people, markers = (
        pd.read_csv(folder / f"study/calls.{end}", sep=r"\s+", header=None) for end in ("fam", "cnv.map")
    )
    assert len(cnv) == len(passing(result)) and set(cnv["IID"]) <= set(people[1]) and "failed" not in set(people[1])
    assert list(cnv[cnv["IID"].str.startswith("<img%20") & (cnv["CHR"] == 23)]["TYPE"]) == [0, 3]
    assert {*zip(cnv["CHR"], cnv["BP2"] + 1, strict=True)} <= {*zip(markers[0], markers[3], strict=True)}


def test_validation(tmp_path):
    truth = Truth({"1": 800, "2": 800}, 62, depth=200)
    truth.log_bias[:800] -= 3  # so that some events are missed
    truth.log_bias[:, 61] = truth.log_bias[:, 60]
    plant(truth, [(60, 1002, 1008, 1), (61, 1002, 1008, 1), (61, 1302, 1308, 1), (50, 1202, 1208, 3)])
    counts = truth.counts()
    old, model = (truth.run(counts[:, :size]).model for size in (4, 40))
    known = pd.concat([truth.interval(1202, 1208), truth.interval(1402, 1408)]).assign(sample="s50", type="DUP")
    with cohort_from_array(counts[:, 39:], truth.targets, truth.names[39:]) as cohort:
        options = {"truth": known.assign(contig="chr2"), "replicates": [("s60", "s61")], "against": old}
        tables = validate(cohort, model, **options, rounds=2).tables
    planted, calls = tables["planted"], tables["planted_calls"]
    assert set(planted["sample"]) == set(truth.names[40:])
    found = [
        len(
            calls.query("sample == @e.sample and round == @e.round and type == @e.type and contig == @e.contig").query(
                "start <= @e.end and end >= @e.start"
            )
        )
        > 0
        for e in planted[::7].itertuples()
    ]
    assert found == list(planted["found"][::7])
    by_contig = planted.query("type == 'DEL' and targets >= 3").groupby("contig")["found"].mean()
    assert by_contig["1"] < 0.7 and by_contig["2"] > 0.97

    row = tables["sensitivity"].query("by == 'all' and type == 'DEL'").iloc[0]
    share = planted.query("type == 'DEL'")["found"].mean()
    assert row["sensitivity"] == pytest.approx(share, abs=1e-3)
    assert row["high"] - row["low"] == pytest.approx(2 * 1.96 * np.sqrt(share * (1 - share) / row["events"]), rel=0.05)
    assert row["found_before"] < row["found"]
    assert list(tables["known"]["found"]) == [True, False]
    assert tables["replicates"][["calls", "in_both"]].to_numpy().tolist() == [[3, 2]]
    assert tables["samples"].set_index("sample")["other_calls"][["s50", "s61"]].tolist() == [0, 2]


def test_the_validate_command(folder, tmp_path):
    truth = Truth(WITH_SEX, 43, depth=900)
    plant(truth, [(40, 12, 16, 1)])
    frame = truth.targets.join(pd.DataFrame(truth.counts(), columns=truth.names))
    frame.drop(columns=truth.names[:40]).to_csv(tmp_path / "new.tsv", sep="\t", index=False)
    truth.run(frame[truth.names[:40]].to_numpy()).model.save(tmp_path / "model")
    (tmp_path / "known.csv").write_text("Sample,Chr,Start,End,Type\ns40,1,3604000,3610149,deletion\n")
    options = (
        "--model",
        tmp_path / "model",
        "--truth",
        tmp_path / "known.csv",
        "--against",
        folder / "out",
        "--rounds",
        1,
    )
    printed = covmodel("validate", tmp_path / "new.tsv", *options, "-o", tmp_path / "validation")
    assert re.search(r"known +DEL +1 +1 ", printed)
    changes = pd.read_csv(tmp_path / "validation/changes.tsv", sep="\t")
    assert set(changes["change"]) >= {"status: noisy to PASS", "gained"}
    with pytest.raises(InputError, match="the model has learned"):
        covmodel("validate", folder / "counts.tsv", "--model", folder / "out", "-o", tmp_path / "own")


def test_rare_calls_do_not_differ_by_kit():
    truth, is_other = Truth({"1": 1500, "2": 1500}, 80, depth=250), np.arange(80) % 3 == 0
    truth.log_bias[:, is_other] += truth.rng.normal(0, 0.4, (3000, 1))
    shared = np.flatnonzero(np.arange(3000) // 10 % 8 > 0)
    plant(truth, [(s, first, first + 3, 1) for s in range(80) for first in truth.rng.choice(shared[::10], 5, False)])
    counts = truth.counts()
    counts[np.ix_(np.setdiff1d(np.arange(3000), shared), is_other)] = 0
    result = truth.run(counts)
    rare_s = passing(result).query("frequency < 0.1")["sample"].value_counts().reindex(truth.names, fill_value=0)
    assert rare_s[is_other].mean() == pytest.approx(rare_s[~is_other].mean(), abs=0.3)
    assert rare_s.mean() == pytest.approx(5, abs=0.3)
