"""Parentage, contamination, identity and disomy in the exomes of two real trios."""

import numpy as np
import pytest

from covmodel.alleles import sites
from covmodel.alleles.contamination import estimate_contamination
from covmodel.alleles.family import Parentage, Trio
from covmodel.alleles.identity import choose_markers, same_people
from covmodel.blocks.pool import Pool
from covmodel.inputs.variants.reading import VariantFiles, read_spools
from tests.support.cohorts import SHARED, needs_shared

pytestmark = needs_shared
TRIOS = {"ceu-trio": ["NA12878x2_80", "NA12891_14", "NA12892_18"], "ashkenazi-trio": ["HG002", "HG003", "HG004"]}


@pytest.fixture(scope="module", params=TRIOS)
def members(request, tmp_path_factory):
    pool = Pool(None, 1)
    names = TRIOS[request.param]
    files = VariantFiles.open(SHARED / f"data/variants/{request.param}.vcf.gz", names, pool)
    return [*map(read_spools, files.spool(names, np.ones(3, bool), ["1"], tmp_path_factory.mktemp("spools"), pool))]


def verdicts(*members):
    trio = Trio.of(*members)
    return [trio.parentage(parent, trio.without(parent)) for parent in (0, 1)]


@pytest.mark.parametrize("is_joint", [True, False])
def test_the_true_parents_fit_and_others_do_not(members, is_joint):
    child, father, mother = members if is_joint else [own[own["genotype"] > 0] for own in members]
    assert verdicts(child, father, mother) == [Parentage.FITS, Parentage.FITS]
    assert verdicts(father, child, mother)[1] == verdicts(mother, father, child)[0] == Parentage.EXCLUDED
    assert verdicts(child, father[:0], mother) == [Parentage.UNKNOWN, Parentage.FITS]
    trio = Trio.of(child, father, mother)
    assert not len(trio.without(0).first) + len(trio.without(1).first)


def test_only_a_repeat_is_the_same_person(members):
    samples = [*members, members[1][np.random.default_rng(0).random(len(members[1])) < 0.93]]
    key_m = choose_markers(samples)
    assert same_people(np.array([sites.genotypes_at(own, key_m) for own in samples]), key_m).tolist() == [[1, 3]]


@pytest.mark.parametrize(("start", "end"), [(150e6, 250e6), (0, 250e6)])
@pytest.mark.parametrize("giver", [0, 1])
def test_a_planted_disomy_is_found_and_spares_the_parentage(members, giver, start, end):
    child, *parents = members

    def inside(site_i):
        return (sites.places(site_i) > sites.place_of(1, int(start))) & (
            sites.places(site_i) < sites.place_of(1, int(end))
        )

    planted = np.sort(np.r_[child[~inside(child)], parents[giver][inside(parents[giver])]], order="key")
    trio = Trio.of(planted, *parents)
    found = trio.without(1 - giver)
    assert sites.contigs_of(found.first).tolist() == [1]
    assert (found.last - found.first).sum() > 0.9 * (end - start)
    assert not len(trio.without(giver).first)
    assert Parentage.EXCLUDED not in verdicts(planted, *parents)


@pytest.mark.parametrize("share", [0, 0.05, 0.1, 0.2, 0.4])
def test_contamination_is_estimated_within_a_third(members, share):
    _, father, mother = members
    own = father[father["genotype"] > 0]
    other_j = sites.genotypes_at(mother, own["key"])
    own = own[other_j >= 0]
    reads_j = sites.reads_of(own)
    alt_j = (1 - share) * own["alt_reads"] / reads_j.clip(1) + share * other_j[other_j >= 0] / 2
    own["alt_reads"] = np.random.default_rng(0).binomial(reads_j, alt_j.clip(0, 1))
    own["ref_reads"] = reads_j - own["alt_reads"]
    found = estimate_contamination(own)
    assert found.share == pytest.approx(share, rel=1 / 3, abs=0.005)
    assert found.is_flagged == (share > 0)
