"""What a pool sends to a cluster: one graph for each wait, without the tasks that nothing needs."""

import time
from operator import add, itemgetter

import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster, get_worker

from covmodel import Options, Workspace, cohort_from_array
from covmodel.blocks.pool import Pool
from tests.support.clusters import eventually
from tests.support.cohorts import Truth


@pytest.fixture(scope="module")
def client():
    """A client of two workers in this process."""
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, processes=False, protocol="tcp://", **loopback) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


def keys_of(pool):
    return [key for key in list(pool.client.cluster.scheduler.tasks) if pool.tag in key]


def test_a_sum_is_one_graph_with_one_future(client, monkeypatch):
    graphs = []
    get = client.get

    def noting_get(graph, keys, **options):
        graphs.append((len(graph), len(keys)))
        return get(graph, keys, **options)

    monkeypatch.setattr(client, "get", noting_get)
    pool = Pool(client, 1)
    assert pool.reduce(pool.lazy_map(str, range(16))) == "0123456789101112131415"
    assert graphs == [(4 + 4 + 1, 1)]  # tasks of four rows each, their sums, and the sum of those
    eventually(lambda: not keys_of(pool))


def test_derived_values_have_no_tasks_and_keep_their_sources(client):
    pool = Pool(client, 1)
    homes = [*pool.spread(4), None]
    pairs = [pool.submit_at(home, divmod, 10 * number + 1, 10) for number, home in enumerate(homes)]
    pool.start()
    firsts = pool.derive_each(itemgetter(0), pairs)
    del pairs
    doubled = pool.derive_each(add, firsts, firsts)
    assert pool.gather([*doubled, pool.submit(add, doubled[1], doubled[4])]) == [0, 2, 4, 6, 8, 10]
    assert doubled[3].result() == 6
    eventually(lambda: [key.split("-")[0] for key in keys_of(pool)] == 5 * ["divmod"])


@pytest.mark.parametrize("n_rows", [0, 1, 3, 6, 10, 23])
def test_rows_that_share_a_task_keep_their_own_results(client, n_rows):
    pool = Pool(client, 1)
    firsts = list(pool.map_rows(abs, [[-row] for row in range(n_rows)], pool.spread(n_rows)))
    sums = pool.map(lambda first, second, *, third: first + second + third, firsts, range(n_rows), third=pool.share(1))
    expected = [2 * row + 1 for row in range(n_rows)]
    assert pool.follow(sums[::-1], print) == expected[::-1]
    assert [each.result() for each in sums[:2]] == expected[:2]
    assert pool.gather(pool.derive_each(abs, sums)) == expected


def test_a_large_value_is_sent_once(client):
    pool = Pool(client, 1)
    large = pool.share(np.ones(100_000))
    assert pool.gather(pool.map(np.sum, [large] * 3)) == [100_000] * 3
    eventually(lambda: [key.split("-")[0] for key in keys_of(pool)] == ["_constant"])


def test_an_input_may_be_dropped_before_its_task_is_sent(client):
    pool = Pool(client, 1)
    first = pool.submit(abs, -1)
    first.result()
    second = pool.submit(add, pool.derive(abs, first), 1)
    del first
    pool.client.nthreads()  # by now the scheduler would have heard of a release
    assert second.result() == 2


def test_tasks_run_at_the_home_of_their_input(client):
    pool = Pool(client, 1)
    homes = pool.spread(4)
    assert homes[0] == homes[1] != homes[2] == homes[3]
    inputs = pool.derive_each(abs, [pool.share(1, home) for home in homes])
    assert pool.gather(pool.map(lambda _: get_worker().address, inputs)) == homes


def test_a_fault_ends_the_wait_for_progress(client):
    pool = Pool(client, 1)
    with pytest.raises(ZeroDivisionError):
        pool.follow_sum(pool.lazy_map(divmod, [1, 1, 1], [2, 0, 1]), 3, print)
    with pytest.raises(ZeroDivisionError):
        pool.gather([pool.derive(divmod, 1, pool.submit(int))])


def test_unsent_tasks_are_dropped_on_cancel(client, tmp_path):
    pool = Pool(client, 1)
    held = pool.submit((tmp_path / "written").touch)
    pool.cancel()
    assert pool.submit(abs, -1).result() == 1
    assert held.sent is None
    assert not (tmp_path / "written").exists()


def test_tasks_begin_in_the_order_of_their_submission(client):
    pool = Pool(client, 1)
    home = pool.spread(1)[0]
    runs = pool.gather(pool.submit_at(home, lambda: (get_worker().address, time.monotonic_ns())) for _ in range(30))
    times = [started for worker, started in runs if worker == home]  # the other worker may have taken some
    assert times == sorted(times)


def test_a_wide_cohort_gives_the_same_bits_on_workers(client, monkeypatch):
    monkeypatch.setattr("covmodel.blocks.block.GROUP_SAMPLES", 16)
    monkeypatch.setattr("covmodel.fit.broad.SAMPLES_AT_ONCE", 8)
    monkeypatch.setattr("covmodel.fit.broad.MIN_GROUP_CELLS", 1)
    truth = Truth({"1": 400, "2": 200}, n_samples=40)
    truth.copies[120:135, 3] = 1
    truth.copies[400:, 38] = 3
    options = Options(learning_targets=256, block_targets=64)
    with cohort_from_array(truth.counts(), truth.targets, truth.names) as cohort:
        alone = Workspace(cohort, threads=1, options=options).call()
        spread = Workspace(cohort, client, options=options).call()
    assert set(alone.calls["sample"]) >= {truth.names[3], truth.names[38]}
    pd.testing.assert_frame_equal(spread.calls, alone.calls, check_exact=True)
    assert np.array_equal(spread.model.params.coefficient_tp, alone.model.params.coefficient_tp)
