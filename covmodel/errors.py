"""The errors and warnings that users see."""


class CovmodelError(Exception):
    """A fault that the user can mend. Its message says how, and the command line shows no traceback."""


class InputError(CovmodelError, ValueError):
    """Bad input. The message names the file, the line, the cause and the fix."""


class ConvergenceWarning(UserWarning):
    """EM reached its last sweep while the parameters were still moving."""
