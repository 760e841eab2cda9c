"""Whether a child's call came from a parent."""

from dataclasses import replace

import pytest

from covmodel.calls.inheritance import NOTES, with_family
from covmodel.calls.pedigree import family_caveats, pedigree_notes
from covmodel.inputs.sample_sheet import read_parents
from tests.support.family import DAUGHTER, MOTHER, ORIGINS, PED, SON, call_at, family_result
from tests.support.inputs import write_file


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


def traced(result, tmp_path, ped, **changes):
    """Return the result with another pedigree, and with some cells of samples.tsv changed."""
    samples = result.samples.copy()
    for name, cells in changes.items():
        samples.loc[samples["sample"] == name, list(cells)] = list(cells.values())
    parents = read_parents(write_file(tmp_path, ped, "a.ped"))
    return with_family(replace(result, samples=samples), parents), parents


TRIO = "f daughter father mother 2 2\n"


@pytest.mark.parametrize(
    ("ped", "changes", "word"),
    [
        ("f daughter mother father 2 2\n", {}, "father_sex_mismatch"),
        ("f daughter gone mother 2 2\nf gone 0 0 2 1\n", {}, "father_sex_mismatch"),
        (TRIO + "f mother 0 0 1 1\n", {}, "mother_sex_mismatch"),
        (TRIO, {"mother": {"status": "sex_mismatch"}}, "mother_sex_mismatch"),
        (TRIO, {"other9": {"same_as": "father"}}, "father_duplicate"),
        (TRIO, {"daughter": {"same_as": "other9"}}, "child_duplicate"),
        ("f daughter father mother 1 2\n", {}, "child_sex_mismatch"),
    ],
)
def test_a_possible_mix_up_leaves_inheritance_unknown_and_says_why(result, tmp_path, ped, changes, word):
    findings, parents = traced(result, tmp_path, ped, **changes)
    calls = findings.calls.query("sample == 'daughter' and filter == 'PASS'")
    assert set(calls["inheritance"]) == {"unknown"}
    assert calls["inheritance_quality"].isna().all()
    assert calls["inheritance_note"].str.contains(word).all()
    assert NOTES[word] in family_caveats(findings, "daughter")
    assert family_caveats(findings, "mother") == [NOTES["doubtful_as_parent"]]
    assert word in pedigree_notes(findings.samples, parents)[-1]


def test_people_who_are_not_among_the_samples_are_noted(result, tmp_path):
    findings, parents = traced(result, tmp_path, "f daughter Father mother 2 2\nf gone father mother 1 1\n")
    children, absent = pedigree_notes(findings.samples, parents)
    assert children.endswith(": gone.")
    assert absent.endswith(": Father.")
    assert family_caveats(findings, "daughter") == [NOTES["father_absent"]]


@pytest.mark.parametrize(
    ("parents", "origin", "note"),
    [
        ("father mother", "either", ""),
        ("{man} mother", "maternal_in_part", "other_copy_unexplained"),
        ("father {woman}", "paternal_in_part", "other_copy_unexplained"),
        ("0 mother", "maternal_in_part", "other_copy_unknown"),
        ("{man} {woman}", "unknown", "both_copies_unexplained"),
    ],
)
def test_two_lost_copies_need_two_carriers(result, tmp_path, parents, origin, note):
    last_of_sex = result.samples.groupby("sex")["sample"].last()
    ped = f"f daughter {parents.format(man=last_of_sex['XY'], woman=last_of_sex['XX'])} 2 2\n"
    call = call_at(traced(result, tmp_path, ped)[0], DAUGHTER, 822)
    assert (call["inheritance"], call["inheritance_note"]) == (origin, note)


def test_a_parent_with_one_extra_copy_explains_only_one_of_two(result, tmp_path):
    calls = result.calls.copy()
    calls.loc[call_at(result, SON, 42).name, "cn"] = 4
    findings, _ = traced(replace(result, calls=calls), tmp_path, PED)
    assert call_at(findings, SON, 42)["inheritance"] == "maternal_in_part"
