"""The family's result, with no-calls that a test chooses."""

import shutil
from dataclasses import replace

import numpy as np

from covmodel import Result
from covmodel.data.evidence import NO_CALLS_NAME, EvidenceStore
from covmodel.data.no_calls import NoCalls
from tests.support.family import family_folder


def no_calls_of(rows):
    """Return no-calls from tuples of a sample, the first row, the row after the last, and a reason."""
    sample, first, stop, reason = np.array(rows).T
    return NoCalls.of(reason, sample=sample, first=first, stop=stop)


def doubted_result(tmp_path_factory, rows):
    """Return a copy of the family's result with these no-calls. Its calls and its VCF stay as they were."""
    result = Result.load(family_folder(tmp_path_factory) / "out")
    folder = tmp_path_factory.mktemp("doubted") / "evidence"
    shutil.copytree(result.evidence.path, folder, ignore=shutil.ignore_patterns(NO_CALLS_NAME))
    evidence = EvidenceStore(folder)
    evidence.write_no_calls(no_calls_of(rows))
    replace(result, evidence=evidence).save(folder.parent / "out")
    return Result.load(folder.parent / "out")
