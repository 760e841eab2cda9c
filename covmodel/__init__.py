"""Germline copy-number calls from the read counts of a cohort."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from covmodel.errors import ConvergenceWarning, CovmodelError, InputError
from covmodel.version import __version__

if TYPE_CHECKING:
    from covmodel.blocks.cluster.connection import connect
    from covmodel.counting.job import count_reads
    from covmodel.data.cohort import Cohort
    from covmodel.data.model import Model
    from covmodel.inputs.cohort import cohort_from_array, cohort_from_frame, read_cohort
    from covmodel.merging import merge
    from covmodel.options import Options
    from covmodel.result import Result
    from covmodel.validation.measuring import validate
    from covmodel.workspace import Workspace

# Imported on first use, so that the command line starts at once and can set up NumPy's threads.
_MODULES = {
    "Cohort": "data.cohort",
    "Model": "data.model.model",
    "Options": "options",
    "Result": "result",
    "Workspace": "workspace",
    "cohort_from_array": "inputs.cohort",
    "cohort_from_frame": "inputs.cohort",
    "connect": "blocks.cluster.connection",
    "count_reads": "counting.job",
    "merge": "merging",
    "read_cohort": "inputs.cohort",
    "validate": "validation.measuring",
}

__all__ = [
    "Cohort",
    "ConvergenceWarning",
    "CovmodelError",
    "InputError",
    "Model",
    "Options",
    "Result",
    "Workspace",
    "__version__",
    "cohort_from_array",
    "cohort_from_frame",
    "connect",
    "count_reads",
    "merge",
    "read_cohort",
    "validate",
]


def __getattr__(name: str) -> Any:
    """Import a public name when it is first used."""
    if name not in _MODULES:
        raise AttributeError(f"module 'covmodel' has no attribute {name!r}")
    module = import_module(f"covmodel.{_MODULES[name]}")
    return getattr(module, name)


def __dir__() -> list[str]:
    return __all__
