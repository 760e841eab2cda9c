"""The sizes that a report rules out, its words for a call, families, and a lab's own template."""

import numpy as np
import pytest

from covmodel.errors import InputError
from covmodel.hmm.emissions import CellEvidence
from covmodel.hmm.stretch_power import Gains
from tests.clinic.test_patient import visible_text
from tests.support.cohorts import WITH_SEX, Truth, events, plant
from tests.support.family import PATIENT, family_result


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    return family_result(tmp_path_factory)


def test_the_claimed_size_decides_between_negative_and_incomplete(result, tmp_path):
    # Two adjacent exons of this gene have no counts, and so has a third.
    verdicts = [
        result.report(PATIENT, ["G1x3"], tmp_path / str(size), min_exons=size)["genes"][0] for size in (1, 2, 3)
    ]
    assert [gene["result"] for gene in verdicts] == ["incomplete", "incomplete", "negative"]
    assert verdicts[0]["found_from"]["deletion"] == {"exons": 3, "is_whole_gene": False}
    assert (tmp_path / "2/follow_up.bed").read_text().splitlines()[0] == "1\t4806019\t4806129\tG1x3_exon7|low_power"
    assert (tmp_path / "3/follow_up.bed").read_text() == ""
    assert "A deletion of only exons 2, 6-7 could be missed." in visible_text((tmp_path / "3/report.html").read_text())


def test_no_size_makes_a_doubted_gene_negative(result):
    assert result.report("failed", ["G1x3"], min_exons=10)["genes"][0]["result"] == "incomplete"
    assert result.report("shallow", ["G1x20"], min_exons=99)["genes"][0]["result"] != "negative"


def test_a_genes_sizes_do_not_depend_on_the_other_genes(result):
    genes = [f"G2x{number}" for number in range(20)]
    together = result.report("other9", genes)["genes"]
    assert together == [result.report("other9", [gene])["genes"][0] for gene in genes]


@pytest.mark.parametrize(("kind", "copies"), [("deletion", 1), ("duplication", 3)])
def test_what_is_ruled_out_is_found_when_it_is_there(kind, copies):
    truth = Truth(depth=35)
    counts = truth.counts()
    plain = truth.run(counts)
    planted = []
    for sample, name in enumerate(truth.names):
        for number in (2 * sample, (2 * sample + 41) % 80):
            gene = truth.targets["name"][10 * number].partition("_")[0]
            found = plain.report(name, [gene])["genes"][0]["found_from"]
            if found and (size := found[kind]["exons"]):
                first = 10 * number + truth.rng.integers(11 - size)
                planted.append((sample, first, first + size, copies))
    plant(truth, planted)
    called = events(truth.run(np.where(truth.copies == 2, counts, truth.counts())))
    is_found = [
        any(s == sample and a < stop and b > first for s, a, b, _ in called) for sample, first, stop, _ in planted
    ]
    assert len(planted) > 25
    assert np.mean(is_found) > 0.85
    assert np.median([stop - first for _, first, stop, _ in planted]) > 1


@pytest.mark.parametrize("change", [-1, 1])
def test_a_cells_gain_is_that_of_simulated_counts(change):
    rng = np.random.default_rng(0)
    size = 50_000
    constants = {"expected_n": 80, "dispersion_n": 0.02, "leak_n": 0}
    counts = rng.poisson(40 * (2 + change) * rng.gamma(50, 0.02, size)).astype(np.int32)
    cells = CellEvidence(
        count_n=counts, **{name: np.full(size, value, np.float32) for name, value in constants.items()}
    )
    log_nc = cells.log_likelihoods(np.full(size, 10, np.float32))
    ratio_n = log_nc[:, 2 + change] - log_nc[:, 2]
    gains = Gains.of(cells[:1], np.array([2]), change, 10)
    assert (gains.mean_n[0], gains.variance_n[0]) == pytest.approx((ratio_n.mean(), ratio_n.var()), rel=0.1)


def test_each_kind_of_call_has_its_words(tmp_path):
    truth = Truth(WITH_SEX, depth=900)
    plant(truth, [(1, 10, 12, 1), (1, 16, 20, 0), (1, 600, 800, 3), (1, 822, 826, 0), (1, 100, 160, 1.5), (1, 0, 3, 4)])
    report = truth.run(genome="GRCh37").report("s1", ["G1x0", "G1x1", "G1x12", "G3x4", "GXx2"], tmp_path / "page")
    text = visible_text((tmp_path / "page/report.html").read_text())
    for words in (
        "Duplication of exons 1-3.",
        "NC_000001.10:g.(?_3000000)_(3004149_3006000)dup",
        "Heterozygous deletion of exons 1-2.",
        "Homozygous deletion of exons 7-10.",
        "This gene has 2 CNVs.",
        "Mosaic deletion of exons 1-10.",
        "=/del",
        "Gain of the whole chromosome 3 (trisomy).",
        "NC_000003.11:g.pter_qterdup",
        "Hemizygous deletion of exons 3-6.",
    ):
        assert words in text
    assert [gene["two_hits"] for gene in report["genes"]] == [False, True, False, False, False]


def test_a_familys_page_has_each_member(result, tmp_path):
    report = result.report(PATIENT, ["G1x4", "G1x6"], tmp_path / "page", family=True)
    members = [(each["relation"], each["sample"], each["genes"][0]["result"]) for each in report["relatives"]]
    assert members == [
        ("father", "father", "negative"),
        ("mother", "mother", "cnv_found"),
        ("sibling", "daughter", "negative"),
    ]
    assert "Mother: mother" in visible_text((tmp_path / "page/report.html").read_text())
    with pytest.raises(InputError, match="No parent"):
        result.report("other9", ["G1x4"], family=True)


def test_a_labs_template_may_build_on_ours(result, tmp_path):
    template = tmp_path / "lab.html"
    template.write_text(
        '{% extends "patient.html" %}{% block letterhead %}<p>Our lab, {{ report.sample }}</p>{% endblock %}'
    )
    result.report(PATIENT, ["G1x4"], tmp_path / "page", template=template)
    page = (tmp_path / "page/report.html").read_text()
    assert "<p>Our lab, &lt;img" in page
    assert "Heterozygous duplication" in page


@pytest.mark.parametrize(
    ("text", "cause"),
    [("\n{% if %}", "line 2"), ("{{ report.smaple }}", "smaple"), ("{{ report.__class__.__mro__ }}", "unsafe")],
)
def test_a_bad_template_is_refused_and_leaves_nothing(result, tmp_path, text, cause):
    (tmp_path / "lab.html").write_text(text)
    with pytest.raises(InputError, match=cause):
        result.report(PATIENT, ["G1x4"], tmp_path / "page", template=tmp_path / "lab.html")
    assert not (tmp_path / "page").exists()
