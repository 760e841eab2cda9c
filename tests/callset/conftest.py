import pytest

from covmodel import Result
from tests.support.study import study_folder


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return study_folder(tmp_path_factory)


@pytest.fixture(scope="module")
def merged(study):
    return Result.load(study / "all")
