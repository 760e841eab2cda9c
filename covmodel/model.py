"""The fitted model. It describes targets, and holds nothing about any one sample."""

import json
import os
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Self
from zipfile import BadZipFile

import numpy as np

from covmodel.errors import InputError
from covmodel.version import __version__

FORMAT_VERSION = 1


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    genome: str | None
    recipe: dict[str, Any] | None  # by which `covmodel count` made the counts
    n_samples: int
    covariates: list[str]
    contigs: list[str]
    contig_t: np.ndarray  # an index into `contigs`
    start_t: np.ndarray
    end_t: np.ndarray
    usable_t: np.ndarray
    covariate_tb: np.ndarray
    bias_t: np.ndarray
    loading_tk: np.ndarray
    noise_t: np.ndarray
    loss_t: np.ndarray  # allele frequencies at common CNVs
    gain_t: np.ndarray
    continues_t: np.ndarray  # whether the target before lies in the same common CNV
    precision_k: np.ndarray
    trend_bias: np.ndarray
    trend_noise: np.ndarray
    rates_c: np.ndarray

    def __repr__(self) -> str:
        return f"Model({len(self.bias_t):,} targets, {len(self.precision_k)} factors, from {self.n_samples:,} samples)"

    def save(self, folder: Path) -> None:
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        arrays = {name: values.pop(name) for name in list(values) if isinstance(values[name], np.ndarray)}
        folder.mkdir()
        np.savez(folder / "arrays.npz", allow_pickle=False, **arrays)
        header = {"format_version": FORMAT_VERSION, "written_by": __version__, "model": values}
        (folder / "model.json").write_text(json.dumps(header, indent=2) + "\n")

    @classmethod
    def load(cls, folder: str | os.PathLike[str]) -> Self:
        try:
            header = json.loads(Path(folder, "model.json").read_text())
            if header["format_version"] > FORMAT_VERSION:
                raise InputError(
                    f"{folder} was written by covmodel {header['written_by']}. Upgrade covmodel to read it."
                )
            with np.load(Path(folder, "arrays.npz")) as arrays:
                return cls(**header["model"], **arrays)
        except InputError:
            raise
        except (OSError, ValueError, KeyError, TypeError, EOFError, BadZipFile) as error:
            raise InputError(
                f"{folder} is not a whole covmodel model ({error}). Copy it again, or fit it again."
            ) from None
