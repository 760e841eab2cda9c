"""covmodel keeps BLAS on one thread while it works, and gives the caller's setting back."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import scipy.linalg  # noqa: F401 (has a BLAS of its own, which Numba would otherwise load in the middle of a test)
from threadpoolctl import threadpool_info, threadpool_limits

from covmodel import Workspace, cohort_from_array
from covmodel.blocks.pool import Pool
from covmodel.core.blas import one_blas_thread
from tests.support.cohorts import Truth

CALLERS_THREADS = 3


def blas_threads():
    return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}


@pytest.fixture
def callers_setting():
    with threadpool_limits(CALLERS_THREADS, user_api="blas"):
        if blas_threads() != {CALLERS_THREADS}:
            pytest.skip("the threads of this BLAS cannot be set")
        yield


@pytest.fixture
def usual_setting():
    """Return the setting that the process has by itself, which any of its threads may change."""
    threads = blas_threads()
    if not threads or 1 in threads:
        pytest.skip("BLAS has one thread anyway")
    return threads


@pytest.fixture
def cohort():
    truth = Truth(n_samples=10)
    with cohort_from_array(truth.counts(), truth.targets, truth.names) as cohort:
        yield cohort


def test_a_fit_restores_the_setting(callers_setting, cohort):
    Workspace(cohort, threads=2).call()
    assert blas_threads() == {CALLERS_THREADS}


def test_an_interrupted_fit_restores_the_setting(callers_setting, cohort):
    def interrupt(stage, fraction):
        if stage == "call" and fraction > 0:
            assert 1 in blas_threads()
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        Workspace(cohort, threads=2, progress=interrupt).call()
    assert blas_threads() == {CALLERS_THREADS}


def test_a_task_has_one_thread_while_it_runs(usual_setting):
    assert 1 in Pool(None, threads=2).submit(blas_threads).result()
    assert blas_threads() == usual_setting


def test_of_limits_in_two_threads_the_last_to_end_restores_the_setting(usual_setting):
    first = one_blas_thread()
    with ThreadPoolExecutor(1) as other_thread:
        other_thread.submit(first.__enter__).result()
        with one_blas_thread():
            other_thread.submit(first.__exit__, None, None, None).result()
            assert 1 in blas_threads()
    assert blas_threads() == usual_setting
