"""The model as users hold it."""

import os
from functools import cached_property
from typing import Self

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
