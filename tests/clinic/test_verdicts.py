"""A gene that a PASS call or an aneuploidy touches is never negative or not targeted, and every caveat is stated."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from covmodel.calls.exons import annotate_calls
from covmodel.genome.genes import Genes
from covmodel.genome.intervals import overlaps
from covmodel.genome.loci import Locus
from covmodel.inputs.annotation import read_annotation
from covmodel.inputs.gene_list import GeneList, ListedRegion
from tests.support.cohorts import Truth, layout, passing
from tests.support.family import NAMES, PATIENT, family_result
from tests.support.reviewed import reviewed_result

STYLES = [
    "{gene}_{exon}",
    "{gene}-{exon}",
    "{gene}.chr1.{start}.{start}",
    "ref|{gene},ref|NM_{start},ens|ENST{start}",
    "{gene};NM_{start}.2",
    "{gene}_NM_{start}",
    "{start}_672({gene})_{exon}a",
    "GENE_ID={gene};Pool=1",
    "AMPL{start}",
    "",
]


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    return family_result(tmp_path_factory)


def verdicts(result, sample, genes):
    return {gene["gene"]: gene for gene in result.report(sample, genes)["genes"]}


def annotation(path, transcripts):
    """Return the exons of some transcripts, each a gene, a name, a contig, a strand, a tag and its exons' places."""
    lines = []
    for gene, name, contig, strand, tag, places in transcripts:
        attributes = f'gene_name "{gene}"; transcript_id "{name}"; tag "{tag}";'
        lines += [f"{contig}\t.\texon\t{start}\t{end}\t.\t{strand}\t.\t{attributes}\n" for start, end in places]
    path.write_text("".join(lines))
    return read_annotation(path).exons


def with_sample(result, name, **values):
    samples = result.samples.copy()
    samples.loc[samples["sample"] == name, list(values)] = list(values.values())
    return replace(result, samples=samples)


@pytest.mark.parametrize("seed", range(30))
def test_a_touched_gene_is_never_negative_or_not_targeted(result, seed, tmp_path):
    """Genes are thrown over the patient's calls: nested, interleaved, sharing targets, and named in any style."""
    rng = np.random.default_rng(seed)
    targets = result.targets.assign(end=result.targets["end"] + rng.choice([0, 0, 2500], len(result.targets)))
    names = [[] for _ in range(len(targets))]
    places = []
    transcripts = []
    for gene in (f"GENE{number}" for number in range(40)):
        rows = np.unique(rng.integers(12) * 10 + rng.integers(10, size=rng.integers(1, 6)))
        style = rng.choice(STYLES)
        own = targets.iloc[rows]
        for exon, row in enumerate(rows, 1):
            names[row].append(style.format(gene=gene, exon=exon, start=targets["start"][row]))
        places.append(own.assign(gene=gene, is_named="{gene}" in style))
        if seed % 3 and rng.random() < 0.8:
            tags = rng.choice(["MANE_Select", "MANE_Plus_Clinical", "basic"], len(own))
            for tag, exons in own.groupby(tags):
                pairs = exons[["start", "end"]].to_numpy()
                transcripts.append((gene, f"{gene}.{tag}", "chr1", rng.choice(["+", "-"]), tag, pairs))
    targets["name"] = [",".join(own) for own in names]
    exons = annotation(tmp_path / "genes.gtf", transcripts) if transcripts else None
    thrown = replace(result, targets=targets, genes=Genes(targets), exons=exons)

    places = pd.concat(places)
    found = verdicts(thrown, PATIENT, places["gene"].unique())
    calls = passing(result)
    touched = places.iloc[overlaps(places, calls[calls["sample"] == PATIENT])[0]]
    assert len(touched)
    annotated = {transcript[0] for transcript in transcripts}
    for place in touched.itertuples():
        is_known = place.is_named or place.gene in annotated
        assert found[place.gene]["result"] in (("cnv_found", "incomplete") if is_known else ("unknown_name",))


def test_a_gene_is_judged_over_all_its_transcripts(result, tmp_path):
    places = result.targets[["start", "end"]].to_numpy()  # the patient lacks rows 12 to 15
    far = places[[500, 501]] + 10**8
    exons = annotation(
        tmp_path / "genes.gtf",
        [
            ("CLINICAL", "select", "1", "-", "MANE Select", places[10:12]),
            ("CLINICAL", "plus", "1", "-", "MANE Plus Clinical", places[[10, 11, 13]]),
            ("PLAIN", "long", "1", "+", "basic", places[[10, 11, 14]]),
            ("PLAIN", "select2", "1", "+", "MANE Select", places[10:12]),
            ("INNER", "inner", "1", "+", "basic", [places[13] + 500]),
            ("RNA", "copy1", "1", "+", "basic", [places[0]]),
            ("RNA", "copy2", "1", "+", "basic", [places[60]]),
            ("FAR", "far", "1", "+", "basic", far),
        ],
    )
    call = annotate_calls(pd.DataFrame([Locus("1", places[12, 0], places[15, 1])]), exons).iloc[0]
    assert list(call[["genes", "transcripts", "exons"]]) == [
        "CLINICAL,PLAIN,INNER",
        "plus,select2,inner",
        "1,other_transcript,1",
    ]
    annotated = replace(result, exons=exons)
    genes = annotated.report(PATIENT, ["CLINICAL", "PLAIN", "INNER", "RNA", "FAR", "TYPO"], tmp_path / "page")["genes"]
    assert [gene["result"] for gene in genes] == [*["cnv_found"] * 3, "negative", "not_targeted", "unknown_name"]
    assert "deletion of exon 1 of plus." in " ".join((tmp_path / "page" / "report.html").read_text().split())


def test_a_trisomy_touches_genes_beyond_its_targets(tmp_path):
    exons = annotation(tmp_path / "genes.gtf", [("TIP", "t", "3", "+", "basic", [(100, 200)])])
    result = replace(reviewed_result(), exons=exons)
    assert verdicts(result, "s6", ["TIP"])["TIP"]["result"] == "incomplete"
    assert verdicts(result, "s9", ["TIP"])["TIP"]["result"] == "not_targeted"


@pytest.mark.parametrize(("sex", "touched"), [("XXY", "GXx9"), ("X0", "GXx9"), ("XYY", "GYx0")])
def test_an_unusual_karyotype_touches_its_genes(result, sex, touched):
    report = with_sample(result, PATIENT, sex=sex).report(PATIENT, [touched, "G1x6"])
    assert [gene["result"] for gene in report["genes"]] == ["incomplete", "negative"]
    assert report["genes"][0]["why_not_judged"][0]["reason"] == "aneuploidy"
    assert f"read as {sex}" in report["caveats"][0]


def test_regions_are_judged_as_regions(result, tmp_path):
    start = result.targets["start"]
    regions = [
        ListedRegion("lost", {"GRCh38": Locus("chr1", start[10], start[13]), "GRCh37": Locus("1", 1, 2)}),
        ListedRegion("normal", {"": Locus("1", start[60], start[65])}),
        ListedRegion("bare", {"": Locus("1", 1, 2)}),
        ListedRegion("elsewhere", {"GRCh37": Locus("1", start[60], start[65])}),
    ]
    report = result.report(PATIENT, GeneList(genes=[], regions=regions, notes=["A note."]), tmp_path / "page")
    assert [gene["result"] for gene in report["genes"]] == ["cnv_found", "negative", "not_targeted", "incomplete"]
    assert "A note." in (tmp_path / "page" / "report.html").read_text()


def test_both_twins_and_a_flagged_relative_are_stated(result):
    twins = with_sample(result, NAMES[9], status="duplicate", same_as=NAMES[8])
    caveats = [twins.report(name, "G1x6")["caveats"] for name in NAMES[7:10]]
    assert ["same counts" in " ".join(own) for own in caveats] == [False, True, True]
    flagged = with_sample(result, PATIENT, family_note="mother_flagged")
    assert "mother's sample is flagged" in flagged.report(PATIENT, "G1x6")["caveats"][0]


def test_sex_that_rests_on_one_gene_of_x_is_stated(tmp_path):
    result = Truth(layout({"1": 100, "X": 10}), 20, depth=900).run()
    result.report("s0", "GXx0", tmp_path / "woman")
    page = (tmp_path / "woman" / "report.html").read_text()
    assert "Y was not measured" in page
    assert "No sex was declared" in page
    assert "The sex is not known" in result.report("s1", "GXx0")["caveats"][0]
