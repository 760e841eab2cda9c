"""The model as users hold it."""

import os
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from covmodel.data.model import file
from covmodel.data.model.content import ModelContent


class Model(ModelContent):
    """What a fit has learned about an assay, for calling new samples of it.

    Get one from `Result.model` or `Model.load`, and give it to `Workspace`.
    """

    def __repr__(self) -> str:
        samples = self.training.n_samples
        return f"Model({len(self.targets):,} targets, {self.n_factors} factors, from {samples:,} samples)"

    @cached_property
    def checksum(self) -> str:
        """The SHA-256 of all that the model holds, by which results and reports name it."""
        return file.to_stored(self).checksum()

    @property
    def loadings(self) -> pd.DataFrame:
        """A row for each target, with its place and name, and a column for each factor.

        A loading is how far the natural log of the target's count moves with one standard deviation of the factor.
        It is NaN at a masked target.
        """
        loading_tk = np.where(self.targets.usable_t[:, None], self.loading_tk.astype(np.float64), np.nan)
        return self.targets.table().join(pd.DataFrame(loading_tk, columns=self._factor_names))

    @property
    def explained_variance(self) -> pd.DataFrame:
        """A row for each `factor`, with the `variance` that it gives the log counts, and that as a `share`.

        The variance is a mean over the targets, without masked ones and common CNVs. The share is of all variance
        between samples that their depth, the covariates and counting noise leave: the factors', and the targets' noise.
        """
        plain_t = self.targets.usable_t & ~self.common.inside_t
        judged_t = plain_t if plain_t.any() else self.targets.usable_t
        variance_k = (self.loading_tk[judged_t].astype(np.float64) ** 2).mean(axis=0)
        total = variance_k.sum() + self.params.noise_t[judged_t].mean(dtype=np.float64)
        return pd.DataFrame({"factor": self._factor_names, "variance": variance_k, "share": variance_k / total})

    @property
    def _factor_names(self) -> list[str]:
        return [f"factor{k + 1}" for k in range(self.n_factors)]

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write the model to a folder.

        Parameters
        ----------
        folder
            Where to write. It must not exist yet.
        """
        file.write_model(self, folder, file.to_stored(self).checksum())

    @classmethod
    def load(cls, folder: str | os.PathLike[str]) -> Self:
        """Open a saved model.

        Parameters
        ----------
        folder
            A model's folder, or a result folder that holds one.

        Returns
        -------
        Model

        Raises
        ------
        InputError
            If the folder is no model, is damaged, or was written by a newer release.
        """
        return cls(**vars(file.read_model(folder)))
