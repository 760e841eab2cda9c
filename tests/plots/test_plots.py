"""The matplotlib plots, and `covmodel plot`."""

import io
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from typer.testing import CliRunner

from covmodel import CovmodelError, InputError, Result, plots
from covmodel.cli.commands import app
from covmodel.genome.genes import Genes
from covmodel.plots.places import find_rows
from tests.support.amplicons import MIDDLE_ROW, amplicon_result
from tests.support.reviewed import (
    DOLLARS,
    EMPTY,
    MAN,
    MARKUP,
    NAMES,
    NOISY,
    SILENT_ROW,
    TRISOMIC,
    X,
    copy_ratios,
    reviewed_result,
)

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(scope="module")
def result():
    return reviewed_result()


@pytest.fixture(scope="module")
def out(result, tmp_path_factory):
    folder = tmp_path_factory.mktemp("plots") / "out"
    result.save(folder)
    return folder


def drawn(plot, *arguments):
    ax = Figure().add_subplot()
    assert plot(*arguments, ax=ax) is ax
    return ax


def points(ax, kind):
    return next(line for line in ax.lines if line.get_gid() == f"ratios{kind}").get_xydata()


def command(*arguments):
    return CliRunner().invoke(app, ["plot", *map(str, arguments)], catch_exceptions=False)


@pytest.mark.parametrize(
    ("sample", "place", "low", "first", "stop", "kind", "ratio", "normal"),
    [
        (0, MARKUP, 15, 22, 26, "DEL", 0.5, 2),
        (2, "=1+1", 55, 60, 70, "DEL", 0, 2),
        (MAN, "gxx3", X + 25, X + 32, X + 37, "DUP", 2, 1),
        (TRISOMIC, "chr3", 400, 400, 600, "DUP", 1.5, 2),
        (TRISOMIC, "3:3,600,000-3,604,000", 410, 410, 413, "DUP", 1.5, 2),
    ],
)
def test_a_region_shows_its_call(result, sample, place, low, first, stop, kind, ratio, normal):
    ax = drawn(plots.plot_region, result, NAMES[sample], place)
    x, y = points(ax, kind).T
    assert (x + low).tolist() == list(range(first, stop))
    np.testing.assert_allclose(y, copy_ratios(result).iloc[first:stop, sample], rtol=1e-5)
    assert np.median(y) == pytest.approx(ratio, abs=0.15)
    assert ax.child_axes[0].get_ylabel() == f"Copies (normal is {normal})"
    assert f"\n{kind} at " in ax.get_title("left")


def test_a_call_colours_only_its_own_amplicon():
    ax = drawn(plots.plot_region, amplicon_result(), "s0", "G1x10")
    first_shown = find_rows(amplicon_result(), "G1x10")[0]
    assert (first_shown + points(ax, "DEL")[:, 0]).tolist() == [MIDDLE_ROW]


def test_what_was_not_seen_does_not_look_normal(result):
    def title(sample, place):
        return drawn(plots.plot_region, result, sample, place).get_title("left")

    assert "FAILED SAMPLE (noisy)" in title(NAMES[NOISY], "G2x3")
    assert "FAILED SAMPLE (empty)" in title(NAMES[EMPTY], "G2x3")
    assert title("s8", "GYx0").endswith("No copy in this sample")
    assert title("s21", "G2x3").endswith("No PASS call")
    ax = drawn(plots.plot_region, result, "s21", "G1x12")
    assert "1 of these targets are blind spots" in ax.get_title("left")
    marked = {line.get_label(): line.get_xdata() for line in ax.lines}
    assert list(marked["Masked"]) == list(marked["Blind spot"]) == [SILENT_ROW - 115]


def test_a_loaded_result_without_calls(result, tmp_path):
    replace(result, calls=result.calls[:0], call_rows=result.call_rows[:0]).save(tmp_path / "out")
    ax = drawn(plots.plot_region, Result.load(tmp_path / "out"), "s9", "G2x3")
    assert len(points(ax, "")) == 20
    assert "No PASS call" in ax.get_title("left")


def test_dollars_are_not_mathematics(result):
    ax = drawn(plots.plot_region, result, DOLLARS, DOLLARS)
    assert DOLLARS in [text.get_text() for text in ax.texts]
    samples = result.samples.assign(status=np.where(result.samples["sample"] == DOLLARS, "duplicate", "PASS"))
    beside = plots.plot_noise(replace(result, samples=samples), ax.figure.add_subplot(122))
    assert DOLLARS in [text.get_text() for text in beside.texts]
    ax.figure.savefig(io.BytesIO(), dpi=30)  # as mathematics, the name would not parse


def test_health_plots_show_the_tables(result):
    def shown(ax):
        return sorted(tuple(point) for dots in ax.collections for point in dots.get_offsets().tolist())

    def listed(table):
        return sorted(table.dropna().itertuples(index=False, name=None))

    copies = result.ploidy.pivot(index="sample", columns="contig", values="copies")
    assert shown(drawn(plots.plot_sex, result)) == listed(copies[["X", "Y"]])
    assert shown(drawn(plots.plot_factors, result)) == listed(result.factors[["factor1", "factor2"]])
    assert shown(drawn(plots.plot_noise, result)) == listed(result.samples[["depth", "noise"]])
    steps = drawn(plots.plot_convergence, result).lines[0].get_ydata()
    assert len(steps) == len(result.run["sweeps"])
    assert steps[-1] == result.run["sweeps"][-1]["change"]
    for contigs, labels in ((["Y"], ("Copies of X", "Depth")), (["X"], ("Copies of Y", "Depth"))):
        ax = drawn(plots.plot_sex, replace(result, ploidy=result.ploidy[~result.ploidy["contig"].isin(contigs)]))
        assert (ax.get_xlabel(), ax.get_ylabel()[:5]) == labels
    assert "Not measured" in drawn(plots.plot_sex, replace(result, ploidy=result.ploidy[:0])).texts[0].get_text()


def test_places(result):
    assert find_rows(result, " inner ").tolist() == list(range(98, 110))
    assert find_rows(result, "G2x0").tolist() == list(range(200, 215))  # not into the contig before
    assert find_rows(result, "CHR2:3002010").tolist() == [201]
    assert find_rows(result, "G2x10").tolist() == list(range(295, 315))
    assert find_rows(result, "G2x1").tolist() == list(range(205, 225))
    assert find_rows(result, "2").tolist() == list(range(200, 400))  # the contig, and not every second exon
    assert find_rows(result, "g2x1_3").tolist() == list(range(207, 218))  # one target, by its name
    assert find_rows(result, "chr2: 3,002,000 .. 3,004,000").tolist() == [201, 202]
    twice = pd.DataFrame({"contig": ["X", "Y"], "start": 5, "end": 9, "name": "SHOX_1"})
    with pytest.raises(InputError, match=r"several contigs.*X:5-9, Y:5-9"):
        find_rows(replace(result, targets=twice, genes=Genes(twice)), "SHOX")


@pytest.mark.parametrize(("name", "magic"), [("call.png", b"\x89PNG"), ("call.PDF", b"%PDF")])
def test_the_command_writes_a_picture_and_replaces_none_unasked(out, tmp_path, name, magic):
    picture = tmp_path / name
    picture.write_text("mine")
    with pytest.raises(CovmodelError, match="--overwrite"):
        command(out, "--sample", MARKUP, MARKUP, "-o", picture)
    assert picture.read_text() == "mine"
    assert command(out, "--sample", MARKUP, MARKUP, "-o", picture, "--overwrite").exit_code == 0
    assert picture.read_bytes().startswith(magic)
    assert list(tmp_path.iterdir()) == [picture]


@pytest.mark.parametrize(
    ("sample", "place", "name", "message"),
    [
        ("nobody", "G2x3", "x.png", "no sample 'nobody'"),
        ("s9", "BRCA1", "x.png", "named 'BRCA1'"),
        ("s9", "", "x.png", "named ''"),
        ("s9", "22:1-100", "x.png", "named '22'"),
        ("s9", "1:100-200", "x.png", "No target lies in 1:100-200"),
        ("s9", "1:200-100", "x.png", "ends before it starts"),
        ("s9", "G2x3", "x.docx", "ends in .png or .pdf"),
        ("s9", "G2x3", "absent/x.png", "no folder"),
    ],
)
def test_the_command_names_what_is_wrong(out, tmp_path, sample, place, name, message):
    with pytest.raises(CovmodelError, match=message):
        command(out, "--sample", sample, place, "-o", tmp_path / name)
    assert not list(tmp_path.iterdir())


def test_a_run_does_not_import_matplotlib():
    code = "import sys, covmodel.cli.commands, covmodel.workspace, covmodel.report; print('matplotlib' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "False\n"
