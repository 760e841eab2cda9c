"""report.html: a run's health, calls and blind spots in one file that opens offline."""

from covmodel.report.document import write_report
from covmodel.report.limits import Limits

__all__ = ["Limits", "write_report"]
