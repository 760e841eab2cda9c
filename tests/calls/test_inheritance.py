"""Whether a child's call came from a parent."""

import pytest

from tests.support.family import MOTHER, ORIGINS, SON, call_at, family_result


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    return family_result(tmp_path_factory)


def test_each_call_of_a_child_has_its_origin(result):
    for (sample, first, _, _), origin in ORIGINS.items():
        assert call_at(result, sample, first)["inheritance"] == origin
    assert call_at(result, SON, 12)["inheritance_quality"] > 20


def test_a_sample_without_parents_has_no_origins(result):
    assert call_at(result, MOTHER, 42)["inheritance"] == ""


@pytest.mark.parametrize(
    ("mother", "origin"), [("mother", "de_novo"), ("shallow", "unknown"), ("failed", "unknown"), ("absent", "unknown")]
)
def test_a_parent_without_power_never_gives_de_novo(result, tmp_path, mother, origin):
    (tmp_path / "a.ped").write_text(f"f orphan father {mother} 1 2\n")
    (gene,) = result.report("orphan", ["G1x20"], ped=tmp_path / "a.ped")["genes"]
    assert gene["calls"][0]["inheritance"] == origin
