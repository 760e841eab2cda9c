"""Simulated cohorts with known CNVs."""

from covmodel.simulate.cohort import simulate
from covmodel.simulate.simulation import Simulation

__all__ = ["Simulation", "simulate"]
