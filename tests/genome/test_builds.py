"""The names of genome builds."""

import pytest

from covmodel import InputError
from covmodel.genome.builds import builds_named_in, canonical_build
from tests.support.cohorts import Truth


@pytest.mark.parametrize(("name", "build"), [("hg19", "GRCh37"), ("grch38", "GRCh38"), (" t2t", "CHM13")])
def test_an_alias_names_its_build(name, build):
    assert canonical_build(name) == build


def test_an_unknown_build_is_refused_with_the_choices():
    with pytest.raises(InputError, match=r"'mm10' is not a known build. Use GRCh37 \(hg19, b37\)"):
        canonical_build("mm10")


def test_a_checksum_in_a_header_names_no_build():
    assert builds_named_in("#!genome-build GRCh38.p13, md5 0ab37f") == ["GRCh38"]


def test_python_takes_the_aliases_that_the_command_takes():
    assert Truth(n_samples=10).run(genome="hg19").run["genome"] == "GRCh37"
