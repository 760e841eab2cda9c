"""Options that take one value. Left to itself, the parser would keep the last of several without a word."""

from typing import TypeVar

from covmodel.errors import CovmodelError

Value = TypeVar("Value")


def once(values: list[Value], option: str, advice: str) -> Value:
    """Return the value of an option, and refuse it if it was given more than once."""
    if len(values) > 1:
        raise CovmodelError(f"{option} was given {len(values)} times, but takes one value. {advice}")
    return values[0]
