"""The colours of the report, which can be told apart with any common kind of colour blindness."""

from typing import Any

from matplotlib.axes import Axes

INK = "#1c2733"
QUIET = "#566372"
OUTER_BAND = "#d9dfe6"
INNER_BAND = "#b4bfcb"
BLIND = "#e69f00"
TYPE_COLOURS = {"DEL": "#c24e00", "DUP": "#0072b2"}
VERBATIM: dict[str, Any] = {"parse_math": False, "usetex": False}  # for users' names, which may hold $ or \


def given_or_new_axes(ax: Axes | None, size: tuple[float, float]) -> Axes:
    """Return the caller's axes, or else those of a new figure of this size in inches."""
    if ax is not None:
        return ax
    from matplotlib import pyplot  # only here, because it starts a window system

    _, new_axes = pyplot.subplots(figsize=size, layout="constrained")
    return new_axes
