"""Events that real cohorts bring, and that a factor model is apt to miss."""

import numpy as np
import pytest

from tests.support.cohorts import Truth, events, flags, layout, passing, plant


def plant_common_deletion(truth, first, stop, frequency):
    """Draw each sample's two alleles, with one frequency or its own, and return the carriers' events."""
    copies_s = 2 - truth.rng.binomial(2, frequency, len(truth.names))
    return plant(truth, [(sample, first, stop, cn) for sample, cn in enumerate(copies_s) if cn != 2])


@pytest.mark.parametrize(("n_samples", "carriers"), [(20, 3), (20, 6), (90, 4)])
@pytest.mark.parametrize("cn", [1, 3])
def test_every_relative_with_a_shared_cnv_is_called(n_samples, carriers, cn):
    truth = Truth(n_samples=n_samples)
    short = plant(truth, [(sample, 102, 106, cn) for sample in range(carriers)])
    long = plant(truth, [(sample, 400, 440, cn) for sample in range(carriers)])
    assert events(truth.run()) == short | long


@pytest.mark.parametrize("frequency", [0.1, 0.25, 0.4, 0.6])
@pytest.mark.parametrize("length", [1, 5, 30])
def test_common_deletion_gets_zero_one_or_two_copies(frequency, length):
    truth = Truth(n_samples=60, seed=length)
    planted = plant_common_deletion(truth, 100, 100 + length, frequency)
    result = truth.run()
    assert events(result) == planted
    assert list(result.sites["frequency"]) == [pytest.approx(len(planted) / 60, abs=0.03)]


def test_common_deletion_that_follows_the_batch():
    truth = Truth(n_samples=80)
    batch = np.arange(80) < 40
    truth.log_bias += truth.rng.normal(0, 0.5, (800, 1)) * batch
    planted = plant_common_deletion(truth, 310, 330, np.where(batch, 0.45, 0.05))
    assert events(truth.run()) == planted


@pytest.mark.parametrize("seed", range(3))
def test_common_deletion_over_a_fifth_of_a_small_panel(seed):
    truth = Truth({"1": 80, "2": 70}, n_samples=100, seed=seed)
    planted = plant_common_deletion(truth, 20, 50, 0.2)
    assert events(truth.run()) == planted


def test_noisy_targets_are_not_taken_for_polymorphisms():
    truth = Truth({"1": 6000}, n_samples=30)
    truth.dispersion *= truth.rng.lognormal(0.5, 1, (6000, 1))
    model = truth.run().model
    assert not (model.common.loss_t + model.common.gain_t).any()


def test_neighbouring_polymorphisms_keep_their_own_carriers():
    truth = Truth(n_samples=60)
    plant_common_deletion(truth, 100, 105, 0.3)
    plant_common_deletion(truth, 105, 110, 0.3)
    result = truth.run()
    called = np.full(truth.copies.shape, 2)
    for sample, first, stop, cn in events(result):
        called[first:stop, sample] = cn
    assert (called == truth.copies).all()


@pytest.mark.parametrize("event", [(3, 20, 280, 1), (3, 320, 560, 3), (3, 300, 600, 3), (3, 600, 800, 1)])
def test_huge_event_is_one_call_and_leaves_the_others(event):
    truth = Truth({"1": 300, "2": 300, "3": 200, "4": 400, "5": 400})
    planted = plant(truth, [event, (3, 902, 905, 1), (3, 1304, 1308, 3), (7, 343, 346, 1)])
    assert events(truth.run()) == planted


def test_trisomy_sets_the_ploidy_and_keeps_events_inside_it():
    truth = Truth()
    planted = plant(truth, [(3, 600, 800, 3), (3, 702, 708, 1)])
    result = truth.run()
    assert events(result) == planted
    ploidy = result.ploidy[result.ploidy["sample"] == "s3"]
    assert list(ploidy["ploidy"]) == [2, 2, 3]
    np.testing.assert_allclose(ploidy["copies"], [2, 2, 3], atol=0.1)


def test_event_is_one_call_across_gene_deserts_and_dead_targets():
    truth = Truth(layout({"1": 400, "2": 400}, gene_gap=2_500_000))
    truth.log_bias[[120, 135, 136]] = -20
    planted = plant(truth, [(3, 100, 150, 1), (5, 500, 510, 3), (5, 530, 540, 3)])
    assert events(truth.run()) == planted


@pytest.mark.parametrize("cn", [1, 3])
def test_event_over_a_fifth_of_a_small_panel(cn):
    truth = Truth({"1": 90, "2": 60}, n_samples=24)
    planted = plant(truth, [(5, 40, 70, cn)])
    assert events(truth.run()) == planted


@pytest.mark.parametrize("fraction", [0.3, 0.5])
@pytest.mark.parametrize("sign", [-1, 1])
@pytest.mark.parametrize(("first", "stop"), [(600, 800), (83, 230)])
def test_mosaic_is_one_call_with_its_fraction(fraction, sign, first, stop):
    truth = Truth({"1": 300, "2": 300, "3": 200, "4": 400})
    truth.copies[first:stop, 4] += sign * fraction
    result = truth.run()
    [(sample, called_first, called_stop, cn)] = events(result)
    assert (sample, cn) == (4, 2 + sign)
    assert (called_first, called_stop) == pytest.approx((first, stop), abs=8)
    assert passing(result)["fraction"].item() == pytest.approx(fraction, abs=0.05)
    is_whole_chromosome = first == 600
    assert flags(result) == ({4: "fractional_ploidy"} if is_whole_chromosome else {})


def test_zero_copies_with_stray_reads_and_high_copy_numbers():
    truth = Truth()
    planted = plant(truth, [(1, 11, 14, 0), (2, 51, 57, 4), (3, 91, 97, 5), (4, 121, 125, 5), (5, 161, 163, 0)])
    truth.copies[121:125, 4] = 12  # the top state means "at least"
    truth.copies[161:163, 5] = 0.06
    result = truth.run()
    assert events(result) == planted
    assert np.isfinite(result.calls[["quality", "cn_quality", "start_quality", "end_quality", "ratio"]]).all(axis=None)
    assert passing(result)["ratio"].max() == pytest.approx(6, rel=0.1)


def test_single_exon_events_are_called_and_rank_by_their_evidence():
    truth = Truth()
    truth.log_bias[15] += 1.5
    truth.log_bias[45] -= 0.7
    planted = plant(truth, [(1, 15, 16, 1), (2, 45, 46, 1), (3, 71, 79, 1), (4, 100, 300, 0)])
    result = truth.run()
    assert events(result) == planted
    assert list(passing(result).sort_values("quality")["sample"]) == ["s2", "s1", "s3", "s4"]
    assert list(passing(result)["genes"][:3]) == ["G1x1", "G1x4", "G1x7"]


@pytest.mark.parametrize("cn", [1, 3])
def test_chromosome_that_holds_much_of_a_panel_does_not_make_its_sample_noisy(cn):
    truth = Truth({"1": 300, "2": 200, "3": 200}, 24)
    planted = plant(truth, [(0, 0, 300, cn), (0, 520, 524, 1)])
    result = truth.run()
    assert not flags(result)
    assert events(result) == planted


def test_target_in_two_genes_names_each_once():
    truth = Truth(n_samples=20)
    truth.targets.loc[12:13, "name"] = ["G1x1_3,INNER_1", "G1x1_4,INNER_ex2"]
    plant(truth, [(0, 11, 16, 1)])
    assert list(passing(truth.run())["genes"]) == ["G1x1,INNER"]
