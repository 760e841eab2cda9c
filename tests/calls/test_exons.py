"""An annotation's genes and exons, laid over the calls."""

import numpy as np
import pandas as pd
import pytest

from covmodel import InputError, Workspace, cohort_from_array
from covmodel.inputs.annotation import read_annotation
from covmodel.plots.places import find_rows
from tests.support.cohorts import WITH_SEX, Truth, layout, passing, plant
from tests.support.family import SON, annotation_text, call_at, family_result


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    return family_result(tmp_path_factory)


@pytest.fixture
def gtf(tmp_path):
    path = tmp_path / "genes.gtf"
    path.write_text(annotation_text(layout(WITH_SEX)))
    return path


@pytest.mark.parametrize(
    ("first", "expected"),
    [(42, ["G1x4", "mane4", "3-6"]), (12, ["G1x1", "mane1", "5-8"]), (18, ["G1x1,G1x2", "mane1,mane2", "1-2,1-4"])],
)
def test_calls_have_exons_along_the_strand_of_the_mane_transcript(result, first, expected):
    assert list(call_at(result, SON, first)[["genes", "transcripts", "exons"]]) == expected


def test_gff3_gives_what_gtf_does(gtf, tmp_path):
    text = annotation_text(layout(WITH_SEX), "gff3") + "##FASTA\n>chr1\nACGT\n"
    gff3 = tmp_path / "genes.gff3"
    gff3.write_bytes(text.replace("\n", "\r\n").replace("chr1\t", "NC_000001.11\t").encode())
    pd.testing.assert_frame_equal(read_annotation(gff3).exons, read_annotation(gtf).exons)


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


def test_genome_bins_are_annotated(gtf):
    start = 3_590_001 + 1000 * np.arange(700)
    truth = Truth(pd.DataFrame({"contig": "chr1", "start": start, "end": start + 999}), 20)
    plant(truth, [(0, 11, 17, 1), (1, 100, 110, 1)])
    with cohort_from_array(truth.counts(), truth.targets, truth.names) as cohort:
        result = Workspace(cohort, annotation=gtf).call()
    assert passing(result)[["genes", "exons"]].to_numpy().tolist() == [["G1x1", "7-9"], ["", ""]]
    assert list(find_rows(result, "g1x1")) == list(range(9, 29))  # with the exon of its longer transcript
