"""The fitted model. It describes targets and a typical sample, and holds nothing about any one sample."""

import hashlib
import json
import os
import re
from dataclasses import dataclass, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self
from zipfile import BadZipFile

import numpy as np
import pandas as pd

from covmodel.errors import InputError
from covmodel.version import __version__

FORMAT_VERSION = 1
PER_TARGET = re.compile(r"_t[a-z]?$")


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    genome: str | None
    recipe: dict[str, Any] | None  # by which `covmodel count` made the counts
    n_samples: int  # that it has ever learned from
    weight: float  # what is left of those after forgetting
    covariates: list[str]
    contigs: list[str]
    knows_sex: bool  # whether the bias of X is that of two copies
    typical_count: float  # these four are of the median sample
    typical_noise: float
    typical_tail: float
    typical_calls: float
    tracker_floor: float
    salt: str
    history: list[dict[str, Any]]
    contig_t: np.ndarray  # an index into `contigs`
    start_t: np.ndarray
    end_t: np.ndarray
    target_names: np.ndarray  # UTF-8, a line each
    mappability_t: np.ndarray
    duplicated_t: np.ndarray
    region_t: np.ndarray
    status_t: np.ndarray  # 0 where usable
    level_t: np.ndarray  # mean count
    lacking_tg: np.ndarray  # the targets that each of some kits lacks
    covariate_tb: np.ndarray
    bias_t: np.ndarray
    loading_tk: np.ndarray
    noise_t: np.ndarray
    information_t: np.ndarray
    noise_samples_t: np.ndarray
    loss_t: np.ndarray  # allele frequencies at common CNVs
    gain_t: np.ndarray
    continues_t: np.ndarray  # whether the target before lies in the same common CNV
    covariate_mean_b: np.ndarray  # of the samples' weights
    covariate_spread_b: np.ndarray
    precision_k: np.ndarray
    trend_bias: np.ndarray
    trend_noise: np.ndarray
    rates_c: np.ndarray
    site_counts_j5: np.ndarray
    tracker_basis_lr: np.ndarray  # over the targets that it follows
    tracker_excess_r: np.ndarray
    learned_bits: np.ndarray

    def __repr__(self) -> str:
        return f"Model({len(self.bias_t):,} targets, {len(self.precision_k)} factors, from {self.n_samples:,} samples)"

    @property
    def usable_t(self) -> np.ndarray:
        return self.status_t == 0

    @property
    def typical_log_t(self) -> np.ndarray:
        """The log count of a typical sample with two copies."""
        return self.bias_t + self.covariate_tb @ self.covariate_mean_b

    def targets(self) -> pd.DataFrame:
        """Of the whole model: contig, start, end and name."""
        names = self.target_names.tobytes().decode().split("\n")
        contig = pd.Series(self.contigs).array.take(self.contig_t)
        return pd.DataFrame({"contig": contig, "start": self.start_t, "end": self.end_t, "name": names})

    def take(self, rows: np.ndarray) -> Self:
        """For calling some of the targets. `site_counts_j5` and `target_names` stay those of the whole."""
        part = {name: array[rows] for name, array in self._parts()[1].items() if PER_TARGET.search(name)}
        part["continues_t"] &= np.diff(rows, prepend=-2) == 1
        return replace(self, **part)

    @cached_property
    def checksum(self) -> str:
        values, arrays = self._parts()
        content = hashlib.sha256(json.dumps([values, {name: array.shape for name, array in arrays.items()}]).encode())
        for array in arrays.values():
            content.update(array.ravel().view(np.uint8).data)
        return content.hexdigest()

    def _parts(self) -> tuple[dict[str, Any], dict[str, Any]]:
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return values, {name: values.pop(name) for name in list(values) if isinstance(values[name], np.ndarray)}

    def save(self, folder: str | os.PathLike[str]) -> None:
        values, arrays = self._parts()
        Path(folder).mkdir()
        np.savez(Path(folder, "arrays.npz"), allow_pickle=False, **arrays)
        header = {"format_version": FORMAT_VERSION, "written_by": __version__, "checksum": self.checksum}
        Path(folder, "model.json").write_text(json.dumps(header | {"model": values}, indent=2) + "\n")

    @classmethod
    def load(cls, folder: str | os.PathLike[str]) -> Self:
        """`folder` is a model, or a result that holds one."""
        path = Path(folder, "model") if Path(folder, "run.json").exists() else Path(folder)
        if not (path / "model.json").exists():
            raise InputError(
                f"{folder} is not a covmodel model: it has no model.json. Give OUT/model of an earlier run."
            )
        try:
            header = json.loads((path / "model.json").read_text())
            if header["format_version"] > FORMAT_VERSION:
                raise InputError(
                    f"{folder} was written by covmodel {header['written_by']}. Upgrade covmodel to read it."
                )
            with open(path / "arrays.npz", "rb") as file, np.load(file) as arrays:
                model = cls(**header["model"], **arrays)
            if model.checksum != header["checksum"]:
                raise ValueError("its checksum is wrong")
            return model
        except InputError:
            raise
        except (OSError, ValueError, KeyError, TypeError, EOFError, BadZipFile) as error:
            raise InputError(
                f"{folder} is not a whole covmodel model ({error}). Copy it again, or fit it again."
            ) from None
