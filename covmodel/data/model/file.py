"""A model's folder: `model.json` for its values, and `arrays.npz` for its arrays.

The keys here, and their order, are a released format, and enter the checksum. To change them, raise FORMAT_VERSION
and turn the older keys into the new ones in `read_model`.
"""

import hashlib
import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from covmodel.data.model.added import AddedTargets
from covmodel.data.model.content import ModelContent, ModelTargets, Training, TypicalSample
from covmodel.data.model.site_counts import SiteCounts
from covmodel.data.model.tracker import Tracker
from covmodel.data.model.trained import TrainedSamples
from covmodel.em.covariates import Covariates
from covmodel.em.params import Priors, TargetParams
from covmodel.em.targets import TargetInformation
from covmodel.errors import InputError
from covmodel.genome.paralogs import Group
from covmodel.hmm.transitions import CommonCnvs
from covmodel.io.records import DAMAGE
from covmodel.paralogs.learning import Learned
from covmodel.paralogs.totals import Totals
from covmodel.version import __version__

# Format 1 is the same, but never has `response`, `leak_t`, `doubt_t`, `added_*` or `paralogs`.
FORMAT_VERSION = 2
HEADER_NAME = "model.json"
ARRAYS_NAME = "arrays.npz"


@dataclass(frozen=True)
class StoredModel:
    """A model under the keys of its files."""

    values: dict[str, Any]
    arrays: dict[str, np.ndarray]

    def checksum(self) -> str:
        """Return the SHA-256 of the values, the arrays' shapes and the arrays."""
        shapes = {key: array.shape for key, array in self.arrays.items()}
        content = hashlib.sha256(json.dumps([self.values, shapes]).encode())
        for array in self.arrays.values():
            content.update(array.ravel().view(np.uint8).data)
        return content.hexdigest()


def write_model(model: ModelContent, folder: str | os.PathLike[str], checksum: str) -> None:
    """Write a model, whose checksum is known, into a new folder."""
    stored = to_stored(model)
    header = {
        "format_version": FORMAT_VERSION,
        "written_by": __version__,
        "checksum": checksum,
        "model": stored.values,
    }
    Path(folder).mkdir()
    np.savez(Path(folder, ARRAYS_NAME), allow_pickle=False, **stored.arrays)
    Path(folder, HEADER_NAME).write_text(json.dumps(header, indent=2) + "\n")


def read_model(folder: str | os.PathLike[str]) -> ModelContent:
    """Read the model in a folder, or in the result that the folder is. A damaged or newer one is refused."""
    path = Path(folder, "model") if Path(folder, "run.json").exists() else Path(folder)
    if (path.parent / "evidence" / "kits.npz").exists():
        raise InputError(f"{path.parent} is a merged result, which has no model. Give the model of one of its batches.")
    if not (path / HEADER_NAME).exists():
        raise InputError(f"{folder} is not a covmodel model: it has no model.json. Give OUT/model of an earlier run.")
    try:
        header = json.loads((path / HEADER_NAME).read_text())
        if header["format_version"] > FORMAT_VERSION:
            raise InputError(f"{folder} was written by covmodel {header['written_by']}. Upgrade covmodel to read it.")
        with open(path / ARRAYS_NAME, "rb") as file, np.load(file) as arrays:
            model = from_stored(StoredModel(values=header["model"], arrays=dict(arrays)))
        if to_stored(model).checksum() != header["checksum"]:
            raise ValueError("its checksum is wrong")
    except InputError:
        raise
    except DAMAGE as error:
        raise InputError(f"{folder} is not a whole covmodel model ({error}). Copy it again, or fit it again.") from None
    return model


def to_stored(model: ModelContent) -> StoredModel:
    """Return a model under the keys of its files."""
    values: dict[str, Any] = {
        "genome": model.genome,
        "recipe": model.recipe,
        "n_samples": model.training.n_samples,
        "weight": model.training.weight,
        "covariates": list(model.covariates.names),
        "contigs": model.targets.contigs,
        "knows_sex": model.training.knows_sex,
        "typical_count": model.typical.count,
        "typical_noise": model.typical.noise,
        "typical_tail": model.typical.tail,
        "typical_calls": model.typical.calls,
        "tracker_floor": model.tracker.floor,
        "salt": model.training.samples.salt,
        "history": model.training.history,
    }
    sites = model.site_counts
    site_columns = [sites.first, sites.stop, sites.is_loss, sites.carriers, sites.callable]
    arrays = {
        "contig_t": model.targets.contig_t,
        "start_t": model.targets.start_t,
        "end_t": model.targets.end_t,
        "target_names": np.frombuffer("\n".join(model.targets.name_t).encode(), np.uint8),
        "mappability_t": model.targets.mappability_t,
        "duplicated_t": model.targets.duplicated_t,
        "region_t": model.targets.region_t,
        "status_t": model.targets.status_t,
        "level_t": model.targets.level_t,
        "lacking_tg": model.targets.lacking_tg,
        "covariate_tb": model.covariates.values_tb,
        "bias_t": model.bias_t,
        "loading_tk": np.ascontiguousarray(model.loading_tk),  # NumPy writes a strided array slowly
        "noise_t": model.params.noise_t,
        "information_t": model.information.information_t,
        "noise_samples_t": model.information.noise_samples_t,
        "loss_t": model.common.loss_t,
        "gain_t": model.common.gain_t,
        "continues_t": model.common.continues_t,
        "covariate_mean_b": model.typical.covariate_mean_b,
        "covariate_spread_b": model.typical.covariate_spread_b,
        "precision_k": model.priors.precision_k,
        "trend_bias": model.priors.trend_bias,
        "trend_noise": model.priors.trend_noise,
        "rates_c": model.rates_c,
        "site_counts_j5": np.column_stack(site_columns).astype(np.float64),
        "tracker_basis_lr": model.tracker.basis_lr,
        "tracker_excess_r": model.tracker.excess_r,
        "learned_bits": model.training.samples.bits,
    }
    # These are left out where they say nothing, so that a model of format 1 keeps its checksum.
    if model.response != 1:
        values["response"] = model.response
    for key, values_t in {"leak_t": model.common.leak_t, "doubt_t": model.common.doubt_t}.items():
        if values_t.any():
            arrays[key] = values_t
    if len(model.added.weight_g):
        arrays["added_group_t"] = model.added.group_t
        arrays["added_moment_gpp"] = model.added.moment_gpp
        arrays["added_weight_g"] = model.added.weight_g
    for number, learned in enumerate(model.paralogs):
        own = _stored_paralogs(learned)
        values.setdefault("paralogs", []).append(own.values)
        arrays |= {f"paralogs{number}_{key}": array for key, array in own.arrays.items()}
    return StoredModel(values=values, arrays=arrays)


def _stored_paralogs(learned: Learned) -> StoredModel:
    totals = learned.totals
    values = {
        "group": learned.group.to_json(),
        "is_of_targets": learned.is_of_targets,
        "shared_noise": totals.shared,
        "n_samples": totals.n_samples,
    }
    arrays = {
        "shares_j2n": learned.shares_j2n,
        "scales_h": learned.scales_h,
        "coefficient_jp": totals.coefficient_jp,
        "covariance_jpp": totals.covariance_jpp,
        "noise_j": totals.noise_j,
    }
    return StoredModel(values=values, arrays=arrays)


def _paralogs_of(values: dict[str, Any], arrays: dict[str, np.ndarray], prefix: str) -> Learned:
    return Learned(
        group=Group.of_json(values["group"]),
        is_of_targets=values["is_of_targets"],
        shares_j2n=arrays[f"{prefix}shares_j2n"],
        scales_h=arrays[f"{prefix}scales_h"],
        totals=Totals(
            coefficient_jp=arrays[f"{prefix}coefficient_jp"],
            covariance_jpp=arrays[f"{prefix}covariance_jpp"],
            noise_j=arrays[f"{prefix}noise_j"],
            shared=values["shared_noise"],
            n_samples=values["n_samples"],
        ),
    )


def from_stored(stored: StoredModel) -> ModelContent:
    """Return the model that `to_stored` was given."""
    values = stored.values
    arrays = stored.arrays
    zeros = CommonCnvs.none(len(arrays["loss_t"]))
    original = AddedTargets.none(*arrays["loading_tk"].shape)
    first, stop, is_loss, carriers, n_callable = arrays["site_counts_j5"].T
    return ModelContent(
        genome=values["genome"],
        recipe=values["recipe"],
        targets=ModelTargets(
            contigs=values["contigs"],
            contig_t=arrays["contig_t"],
            start_t=arrays["start_t"],
            end_t=arrays["end_t"],
            name_t=np.array(arrays["target_names"].tobytes().decode().split("\n"), object),
            mappability_t=arrays["mappability_t"],
            duplicated_t=arrays["duplicated_t"],
            region_t=arrays["region_t"],
            status_t=arrays["status_t"],
            level_t=arrays["level_t"],
            lacking_tg=arrays["lacking_tg"],
        ),
        covariates=Covariates(names=tuple(values["covariates"]), values_tb=arrays["covariate_tb"]),
        params=TargetParams(coefficient_tp=np.c_[arrays["bias_t"], arrays["loading_tk"]], noise_t=arrays["noise_t"]),
        information=TargetInformation(information_t=arrays["information_t"], noise_samples_t=arrays["noise_samples_t"]),
        added=AddedTargets(
            group_t=arrays.get("added_group_t", original.group_t),
            moment_gpp=arrays.get("added_moment_gpp", original.moment_gpp),
            weight_g=arrays.get("added_weight_g", original.weight_g),
        ),
        common=CommonCnvs(
            loss_t=arrays["loss_t"],
            gain_t=arrays["gain_t"],
            continues_t=arrays["continues_t"],
            leak_t=arrays.get("leak_t", zeros.leak_t),
            doubt_t=arrays.get("doubt_t", zeros.doubt_t),
        ),
        priors=Priors(
            precision_k=arrays["precision_k"], trend_bias=arrays["trend_bias"], trend_noise=arrays["trend_noise"]
        ),
        rates_c=arrays["rates_c"],
        response=values.get("response", 1.0),
        typical=TypicalSample(
            count=values["typical_count"],
            noise=values["typical_noise"],
            tail=values["typical_tail"],
            calls=values["typical_calls"],
            covariate_mean_b=arrays["covariate_mean_b"],
            covariate_spread_b=arrays["covariate_spread_b"],
        ),
        training=Training(
            n_samples=values["n_samples"],
            weight=values["weight"],
            knows_sex=values["knows_sex"],
            samples=TrainedSamples(bits=arrays["learned_bits"], salt=values["salt"]),
            history=values["history"],
        ),
        site_counts=SiteCounts(
            first=first.astype(np.int64),
            stop=stop.astype(np.int64),
            is_loss=is_loss > 0,
            carriers=carriers,
            callable=n_callable,
        ),
        tracker=Tracker(
            basis_lr=arrays["tracker_basis_lr"], excess_r=arrays["tracker_excess_r"], floor=values["tracker_floor"]
        ),
        paralogs=tuple(
            _paralogs_of(own, arrays, f"paralogs{number}_") for number, own in enumerate(values.get("paralogs", []))
        ),
    )
