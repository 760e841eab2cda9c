"""The samples and the calls that an export is of."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from covmodel.calls.no_call_table import no_call_table, untargeted_table
from covmodel.data.findings import PASS, Findings
from covmodel.export.filters import Filters
from covmodel.io.arrow_text import positions
from covmodel.io.names import file_stems

UNNAMED_SAMPLE = "(another sample)"


@dataclass(frozen=True)
class Selection:
    """A run's findings, and the positions in its `samples` of those to export. Each format's writer takes this."""

    findings: Findings
    columns: np.ndarray
    filters: Filters

    @cached_property
    def samples(self) -> pd.DataFrame:
        """The chosen rows of the table of samples. They name no sample that was not chosen."""
        samples = self.findings.samples.iloc[self.columns]
        may_be_shown = ["", *samples["sample"]]
        naming = [samples[column] for column in ("same_as", "father", "mother") if column in samples]
        return samples.assign(**{str(own.name): own.where(own.isin(may_be_shown), UNNAMED_SAMPLE) for own in naming})

    @cached_property
    def names(self) -> list[str]:
        """The chosen samples' names."""
        return self.samples["sample"].tolist()

    @cached_property
    def stems(self) -> list[str]:
        """The chosen samples' file names, without suffixes. They do not depend on which other samples are chosen."""
        all_stems = file_stems(self.findings.samples["sample"].tolist())
        return [all_stems[column] for column in self.columns]

    @cached_property
    def calls(self) -> pd.DataFrame:
        """The calls of the chosen samples that the filters keep, be they PASS or not."""
        return self.findings.calls[self._is_of_chosen & self._is_kept]

    @cached_property
    def passing(self) -> pd.DataFrame:
        """Those of `calls` that are PASS."""
        return self.calls[self.calls["filter"] == PASS]

    @cached_property
    def dropped(self) -> pd.DataFrame:
        """The PASS calls of the chosen samples that the filters do not keep."""
        calls = self.findings.calls[self._is_of_chosen & ~self._is_kept]
        return calls[calls["filter"] == PASS]

    @cached_property
    def _is_of_chosen(self) -> np.ndarray:
        return self.positions(self.findings.calls) >= 0

    @cached_property
    def _is_kept(self) -> np.ndarray:
        return self.filters.keep(self.findings)

    def positions(self, calls: pd.DataFrame) -> np.ndarray:
        """Return the position of each call's sample among the chosen, or -1."""
        return positions(calls["sample"], self.samples["sample"])

    @cached_property
    def untargeted(self) -> pd.DataFrame | None:
        """What the chosen samples' kits lack, if the result is merged from several kits."""
        table = untargeted_table(self.findings)
        return None if table is None else table[table["kit"].isin(self.samples["kit"])]

    @cached_property
    def no_calls(self) -> pd.DataFrame:
        """The no-calls of the chosen samples, and those of every sample."""
        table = no_call_table(self.findings)
        return table[table["sample"].isin(["", *self.names])]
