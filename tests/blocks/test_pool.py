"""Map and reduce on this process's threads."""

import weakref

import numpy as np
import pytest

from covmodel.blocks.pool import Pool


@pytest.mark.parametrize("threads", [1, 3])
def test_reduce_keeps_the_order(threads):
    pool = Pool(None, threads)
    assert pool.reduce(pool.lazy_map(str, range(11))) == "012345678910"


def test_failure_reaches_the_driver_through_later_tasks():
    pool = Pool(None, 2)
    with pytest.raises(ZeroDivisionError):
        pool.reduce(pool.lazy_map(lambda n: 1 / n, [2, 0, 1]))


def test_long_lived_input_does_not_keep_later_results_alive():
    pool = Pool(None, 1)
    block = pool.submit(np.ones, 3)
    later = weakref.ref(pool.submit(np.negative, block).result())
    pool.submit(int).result()
    assert later() is None
    assert block.result().sum() == 3


def test_the_number_of_parts_alone_fixes_the_tree_of_sums():
    class Brackets(str):
        def __add__(self, other):
            return Brackets(f"({self}{other})")

    pool = Pool(None, 3)
    assert pool.reduce(pool.lazy_map(Brackets, "abcdefghij")) == "((((((ab)c)d)(((ef)g)h))i)j)"


@pytest.mark.parametrize("n_parts", [1, 7, 10, 23])
def test_progress_rises_to_one_and_changes_no_result(n_parts):
    pool = Pool(None, 2)
    shares = []
    assert pool.follow_sum(pool.lazy_map(abs, range(n_parts)), n_parts, shares.append) == sum(range(n_parts))
    assert shares == sorted(set(shares))
    assert shares[-1] == 1
    assert pool.follow(pool.map(abs, range(n_parts)), shares.append) == list(range(n_parts))
