"""The colours of the report, which any kind of colour blindness tells apart."""

from typing import Any

from matplotlib.axes import Axes

INK, QUIET, OUTER, INNER, BLIND = "#1c2733", "#566372", "#d9dfe6", "#b4bfcb", "#e69f00"
TYPE_COLOURS = {"DEL": "#c24e00", "DUP": "#0072b2"}
VERBATIM: dict[str, Any] = {"parse_math": False, "usetex": False}  # for users' names, which may hold $ or \


def axes(ax: Axes | None, size: tuple[float, float]) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot  # only here, as it starts a window system

    return pyplot.subplots(figsize=size, layout="constrained")[1]
