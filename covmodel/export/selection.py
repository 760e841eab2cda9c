"""The samples to export."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from covmodel.data.findings import Findings
from covmodel.io.names import file_stems


@dataclass(frozen=True)
class Selection:
    result: Findings
    columns: np.ndarray

    @cached_property
    def names(self) -> list[str]:
        return self.result.samples["sample"].iloc[self.columns].tolist()

    @cached_property
    def stems(self) -> list[str]:
        """The same whichever other samples are chosen."""
        stems = file_stems(self.result.samples["sample"].tolist())
        return [stems[column] for column in self.columns]

    @cached_property
    def calls(self) -> pd.DataFrame:
        return self.result.calls[self.result.calls["sample"].isin(self.names)]

    @cached_property
    def passing(self) -> pd.DataFrame:
        return self.calls[self.calls["filter"] == "PASS"]
