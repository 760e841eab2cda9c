"""Simulated cohorts with known CNVs."""

from covmodel.simulate.cohort import Simulation, simulate

__all__ = ["Simulation", "simulate"]
