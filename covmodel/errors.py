"""The errors and warnings that users see."""

from typing import Self


class CovmodelError(Exception):
    """A fault that the user can mend. Its message says how, and the command line shows no traceback."""


class InputError(CovmodelError, ValueError):
    """An input is bad. The message names the file, the line, the cause and the fix."""


class DependencyError(CovmodelError):
    """An installed library does not work as covmodel needs. The message names a version that does."""

    @classmethod
    def for_private_api(cls, package: str, version: str, tested_version: str, missing: str) -> Self:
        """Return the error for a library that has changed a part of its private API."""
        return cls(
            f"covmodel relies on a part of {package} that is different in version {version} ({missing}). "
            f"Upgrade covmodel, or go back to a tested version: pip install '{package}=={tested_version}.*'"
        )


class ConvergenceWarning(UserWarning):
    """EM reached its last sweep while the parameters were still moving."""
