"""Matplotlib plots of a result. Each draws on `ax`, or else on a new figure, and returns the axes."""

from covmodel.plots.health import plot_convergence, plot_factors, plot_noise, plot_sex
from covmodel.plots.region import plot_region

__all__ = ["plot_convergence", "plot_factors", "plot_noise", "plot_region", "plot_sex"]
