"""Events of a gene or more: mosaics, weak responses, waves, and genes that hold much of a chromosome or a panel."""

import numpy as np
import pandas as pd
import pytest

from tests.support.cohorts import WITH_SEX, Truth, events, flags, layout, passing, plant


def genes(*sizes_by_contig):
    """Return the targets of genes that lie 20 Mb apart. Each contig is given as the sizes of its genes."""
    parts = []
    for number, sizes in enumerate(sizes_by_contig, 1):
        for gene, size in enumerate(sizes):
            start_t = 30_000_000 + gene * 20_000_000 + 2000 * np.arange(size)
            name = f"G{number}x{gene}"
            parts.append(pd.DataFrame({"contig": str(number), "start": start_t, "end": start_t + 149, "name": name}))
    return pd.concat(parts, ignore_index=True)


def genotype(truth, result, sample, first, stop):
    return result.genotype(truth.interval(first, stop)).iloc[sample]


PANEL = genes([20, 50, 15], [30, 25], [40], [12, 60], [35])


@pytest.mark.parametrize("targets", [PANEL, layout({"1": 9000, "2": 9000})], ids=["panel", "exome"])
def test_mosaics_of_part_of_a_gene_have_their_extent_and_fraction(targets):
    truth = Truth(targets, 24)
    planted = [(2, 20, 70, 1.7), (5, 91, 105, 1.5), (7, 200, 210, 2.5)]
    plant(truth, planted)
    calls = passing(result := truth.run())
    found = sorted(event for event in events(result) if event[2] - event[1] > 2)
    assert len(found) == len(planted)
    for (sample, first, stop, copies), event in zip(planted, found, strict=True):
        assert event == pytest.approx((sample, first, stop, 2 + np.sign(copies - 2)), abs=2)
        own = calls[(calls["sample"] == f"s{sample}") & (calls["targets"] > 2)]
        assert own["fraction"].item() == pytest.approx(abs(copies - 2), abs=0.1)
        assert genotype(truth, result, sample, first, stop).fillna(-1)["cn"] != 2


def test_depth_between_copies_on_a_mans_x_is_never_normal():
    truth = Truth(WITH_SEX)
    plant(truth, [(1, 832, 838, 0.43), (3, 852, 858, 0.6), (5, 875, 876, 0.45)])
    result = truth.run()
    assert events(result) == {(1, 832, 838, 0), (3, 852, 858, 0)}
    np.testing.assert_allclose(passing(result)["fraction"], [0.57, 0.4], atol=0.08)
    for sample, first, stop in [(1, 832, 838), (3, 852, 858), (5, 875, 876)]:
        assert pd.isna(genotype(truth, result, sample, first, stop)["cn"])
    assert result.to_xarray()["power"].to_numpy()[875, 5] == 0


def test_mosaic_too_faint_for_a_call_is_not_genotyped_as_normal():
    truth = Truth(depth=100)
    plant(truth, [(3, 100, 110, 1.65)])
    result = truth.run()
    assert pd.isna(genotype(truth, result, 3, 100, 110)["cn"])
    assert genotype(truth, result, 3, 100, 110)["reason"] == "no_whole_copies"
    assert genotype(truth, result, 4, 100, 110)["cn"] == 2


def test_depth_between_copies_that_many_samples_have_is_no_mosaic():
    truth = Truth(n_samples=60)
    plant(truth, [(sample, 100, 110, 2 + 0.45 * (-1) ** sample) for sample in range(6)])
    result = truth.run()
    assert not (passing(result)["fraction"] < 1).any()


def test_whole_gene_with_a_weak_response_is_one_call():
    truth = Truth(PANEL, 24, depth=120)
    plant(truth, [(2, 20, 70, 1.16), (5, 192, 252, 2.76)])
    loss, gain = sorted(events(truth.run()))
    assert loss == pytest.approx((2, 20, 70, 1), rel=0.05)
    assert gain == pytest.approx((5, 192, 252, 3), rel=0.02)


def test_events_within_and_beside_a_long_one_stay_their_own():
    truth = Truth(PANEL, 24, depth=1000)
    planted = plant(truth, [(2, 20, 70, 1), (2, 40, 42, 0), (5, 192, 200, 1), (5, 201, 210, 1)])
    assert events(truth.run()) == planted - {(2, 20, 70, 1)} | {(2, 20, 40, 1), (2, 42, 70, 1)}


def test_waves_give_no_long_call_and_lower_the_qualities():
    truth = Truth(layout({"1": 1500, "2": 1500}, gene_gap=30_000), 24)
    truth.log_bias[:, 3] += 0.12 * np.convolve(truth.rng.normal(size=3039), np.full(40, 40**-0.5), "valid")
    planted = plant(truth, [(3, 500, 540, 0), (4, 2500, 2540, 0)])
    result = truth.run()
    assert {event for event in events(result) if event[2] - event[1] > 2} == planted
    wavy, calm = (genotype(truth, result, sample, 1000, 1040)["quality"] for sample in (3, 4))
    assert wavy < calm / 5


@pytest.mark.parametrize("cn", [1, 3])
@pytest.mark.parametrize(("first", "stop"), [(10, 68), (10, 90)], ids=["gene", "arm"])
def test_most_of_a_chromosome_is_no_aneuploidy(cn, first, stop):
    truth = Truth(genes([10, 58, 22], [30, 25], [40], [12, 60]), 24)
    planted = plant(truth, [(2, first, stop, cn)])
    result = truth.run()
    assert events(result) == planted
    assert (result.ploidy["ploidy"] == 2).all()


def test_gene_that_holds_most_of_a_panel_neither_moves_the_depth_nor_fails_its_sample():
    truth = Truth(genes([80], [26], [30]), 40)
    planted = plant(truth, [(2, 0, 80, 1)])
    result = truth.run()
    assert events(result) == planted
    assert not flags(result)


@pytest.mark.parametrize("targets", [genes([55], [24]), genes([79])], ids=["two genes", "one gene"])
@pytest.mark.parametrize("event", [(2, 0, 55, 1), (2, 55, 79, 4)])
def test_two_levels_that_could_each_be_normal_are_a_no_call(targets, event):
    truth = Truth(targets, 40)
    plant(truth, [event])
    result = truth.run()
    assert not events(result)
    assert "unclear_depth" in set(result.calls["filter"])
    assert pd.isna(genotype(truth, result, 2, 0, 55)["cn"])


@pytest.mark.parametrize("event", [(2, 20, 70, 1), (2, 0, 8, 1), (2, 30, 45, 3)])
def test_panel_of_one_gene_is_called_where_one_explanation_wins(event):
    truth = Truth(genes([79]), 40)
    planted = plant(truth, [event])
    assert events(truth.run()) == planted


def test_bias_that_moves_a_few_genes_far_in_one_sample_gives_no_call():
    truth = Truth(genes(*[[25] * 4] * 10), 12, depth=200)
    for gene, shift in zip(range(2, 40, 5), [0.3, 0.2, 0.32, 0.24, 0.34, 0.18, 0.3, 0.26], strict=True):
        truth.log_bias[25 * gene : 25 * gene + 25, 3] += shift * truth.rng.normal(1, 0.3, 25)
    planted = plant(truth, [(5, 100, 125, 3)])
    assert {event for event in events(truth.run()) if event[2] - event[1] > 2} == planted
