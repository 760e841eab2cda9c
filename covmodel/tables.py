"""The result tables, from arrays."""

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray

from covmodel import layout
from covmodel.calling.grouping import group_calls
from covmodel.calling.ploidy import BroadEvents
from covmodel.calling.power import PASS_QUALITY
from covmodel.calling.segments import PHRED, Segments
from covmodel.em.params import TargetParams
from covmodel.fitting import Fit
from covmodel.genes import Genes
from covmodel.masks import PASS, TARGET_STATUSES

MIN_MAPPABILITY = 0.9
MAX_DUPLICATED = 0.5
MANY_CALLS_RATIO, MANY_CALLS_MARGIN = 4, 15  # times the median sample's PASS calls, plus this many
MAX_FAILED_QUALITY = 7
NOISY_TARGET = 0.25  # variance of the copy ratio that is not counting noise


def cautions(targets: pd.DataFrame) -> dict[str, np.ndarray]:
    """The targets whose depth can mislead, by cause."""
    return {
        "low_mappability": (targets["mappability"] < MIN_MAPPABILITY).to_numpy(),
        "duplicated_in_genome": (targets["duplicated"] > MAX_DUPLICATED).to_numpy(),
    }


def _texts(texts: list[str], codes: np.ndarray) -> ExtensionArray:
    return pd.Series(texts).array.take(codes)


def _reasons(flags: dict[str, np.ndarray], otherwise: str) -> ExtensionArray:
    """For each row, the names of its flags, joined by semicolons."""
    texts = [";".join(name for i, name in enumerate(flags) if code >> i & 1) for code in range(2 ** len(flags))]
    return _texts([otherwise, *texts[1:]], np.sum([flag * 2**i for i, flag in enumerate(flags.values())], axis=0))


def event_table(segments: Segments, fit: Fit) -> pd.DataFrame:
    """The HMM's segments and the broad events, by row and column number."""
    normal_rs, region_t = fit.shared.normal_ploidy_rs, fit.survey.region_t
    focal = {name: getattr(segments, name) for name in ("sample", "first", "stop", "ploidy", "cn", "targets")}
    focal |= {name: getattr(segments, name) for name in ("quality", "cn_quality", "start_quality", "end_quality")}
    focal["ratio"] = segments.count / (segments.expected * normal_rs[region_t[segments.first], segments.sample] / 2)
    focal["fraction"] = np.ones(len(segments.cn))
    broad = _broad_columns(fit.shared.broad, normal_rs, region_t, np.flatnonzero(fit.usable_t))
    events = pd.DataFrame({name: np.concatenate([focal[name], broad[name]]) for name in focal})
    return events.sort_values(["sample", "first", "stop"], ignore_index=True)


def _broad_columns(
    broad: BroadEvents, normal_rs: np.ndarray, region_t: np.ndarray, usable: np.ndarray
) -> dict[str, np.ndarray]:
    low, high = np.searchsorted(usable, broad.first), np.searchsorted(usable, broad.stop)
    ploidy = normal_rs[region_t[broad.first], broad.sample].astype(np.int64)
    change, measured = broad.copies - ploidy, (broad.ratio - 1) * ploidy
    step, unknown = np.sign(change) * np.ceil(np.abs(change)), np.full(len(change), np.nan)
    quality = PHRED * broad.z**2 / 2
    return {
        "sample": broad.sample,
        "first": usable[low],
        "stop": usable[high - 1] + 1,
        "ploidy": ploidy,
        "cn": (ploidy + step).astype(np.int64),
        "targets": high - low,
        "quality": quality,
        # Against the next nearest whole number. Depth cannot tell a mosaic's copy number from its fraction.
        "cn_quality": np.where(
            broad.is_mosaic, np.nan, quality * (1 - 2 * np.abs(measured - step)).clip(0) / measured**2
        ),
        "start_quality": unknown,
        "end_quality": unknown,
        "ratio": broad.ratio,
        "fraction": change / step,
    }


def sample_table(events: pd.DataFrame, fit: Fit) -> pd.DataFrame:
    survey, masks, given = fit.survey, fit.survey.masks, fit.cohort.samples
    n_samples, broad = len(given), fit.shared.broad
    confident_s = np.bincount(events["sample"], events["quality"] >= PASS_QUALITY, n_samples).astype(np.int64)
    flags = {"empty": masks.empty_s, "low_depth": survey.low_depth_s, "noisy": fit.noisy_s & ~survey.low_depth_s}
    sound_s = ~np.any(list(flags.values()), axis=0)
    flags["many_calls"] = sound_s & (
        confident_s > MANY_CALLS_RATIO * fit.typical_calls(confident_s[sound_s]) + MANY_CALLS_MARGIN
    )
    failed_s = ~sound_s | flags["many_calls"]
    is_copy_s = (survey.twin_s != np.arange(n_samples)) & ~masks.empty_s
    sizes = np.bincount(survey.region_t)[survey.region_t[broad.first]]
    fractional = broad.sample[broad.is_mosaic & (broad.stop - broad.first == sizes)]
    flags |= {
        "duplicate": is_copy_s,
        "sex_mismatch": survey.sex.mismatch_s & ~masks.empty_s,
        "fractional_ploidy": np.isin(np.arange(n_samples), fractional) & ~failed_s,
    }
    depth_s = np.where(masks.empty_s, survey.mean_count_s, np.exp(masks.log_depth_s) * masks.typical_count)
    return pd.DataFrame(
        {
            "sample": given["sample"],
            "sex": np.where(masks.empty_s, "unknown", survey.sex.karyotype_s),
            "depth": depth_s.round(1),
            "noise": fit.noise_s.round(4),
            "status": _reasons(flags, PASS),
            "failed": failed_s,
            "declared_sex": given["declared_sex"],
            "same_as": np.where(is_copy_s, given["sample"].to_numpy()[survey.twin_s], ""),
            "calls": confident_s * ~failed_s,
        }
    )


def call_tables(
    events: pd.DataFrame,
    samples: pd.DataFrame,
    targets: pd.DataFrame,
    genes: Genes,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The calls, and the sites that group them. `add_frequencies` completes both."""
    sample, first, stop = (events[name].to_numpy() for name in ("sample", "first", "stop"))
    is_loss = (events["cn"] < events["ploidy"]).to_numpy()
    faults = {
        "low_quality": (events["quality"] < PASS_QUALITY).to_numpy(),
        "failed_sample": samples["failed"].to_numpy()[sample],
    }
    passes = ~np.any(list(faults.values()), axis=0)
    # The model does not describe a failed sample, so none of its calls can be surer than a PASS call. They still rank.
    quality = events["quality"] / (1 + faults["failed_sample"] * events["quality"] / MAX_FAILED_QUALITY)
    ceiling = np.where(faults["failed_sample"], quality, np.inf)
    warnings = {name: np.r_[0, np.cumsum(flag_t)] for name, flag_t in cautions(targets).items()}

    site, example = group_calls(first, stop, is_loss, passes)
    pairs = np.unique(site[passes] * len(samples) + sample[passes])
    carriers_j = np.bincount(pairs // len(samples), minlength=len(example))
    name_j = np.array([f"site{j + 1}" for j in range(len(example))], object)

    calls = pd.DataFrame(
        {
            "sample": samples["sample"].array.take(sample),
            "contig": targets["contig"].array.take(first),
            "start": targets["start"].to_numpy()[first],
            "end": targets["end"].to_numpy()[stop - 1],
            "type": np.where(is_loss, "DEL", "DUP"),
            "cn": events["cn"],
            "quality": quality.round(2),
            "targets": events["targets"],
            "filter": _reasons(faults, PASS),
            "ploidy": events["ploidy"],
            "ratio": events["ratio"].round(3),
            "fraction": events["fraction"].round(2),
            **{
                name: np.abs(np.minimum(events[name], ceiling)).round(1)
                for name in ("cn_quality", "start_quality", "end_quality")
            },
            "genes": genes.within(first, stop),
            "site": np.append(name_j, "")[site],
            "frequency": 0.0,
            "caution": _reasons({name: upto[stop] > upto[first] for name, upto in warnings.items()}, ""),
        }
    )
    sites = calls.loc[example, ["site", "contig", "start", "end", "type", "targets", "genes"]].reset_index(drop=True)
    return calls, sites.assign(carriers=carriers_j)


def add_frequencies(
    calls: pd.DataFrame, sites: pd.DataFrame, callable_j: np.ndarray, known_j: np.ndarray | None
) -> None:
    sites["callable"] = callable_j
    sites["frequency"] = (sites["carriers"] / callable_j if known_j is None else known_j).round(4)
    calls["frequency"] = np.append(sites["frequency"], 0)[pd.Index(sites["site"]).get_indexer(pd.Index(calls["site"]))]


def target_table(fit: Fit, params: TargetParams) -> pd.DataFrame:
    """`callable` is left for the blind spots to fill."""
    targets = fit.cohort.targets
    status_t = np.where(fit.usable_t & (params.noise_t > NOISY_TARGET), len(TARGET_STATUSES), fit.survey.status_t)
    return targets[["contig", "start", "end", "name"]].assign(
        status=_texts([*TARGET_STATUSES, "noisy"], status_t),
        depth=fit.survey.level_t.round(1),
        noise=np.where(fit.usable_t, np.sqrt(params.noise_t, dtype=np.float64).round(4), np.nan),
        callable=np.nan,
        caution=_reasons(cautions(targets), ""),
    )


def ploidy_table(fit: Fit, sums_r2s: np.ndarray) -> pd.DataFrame:
    """Each sample's mean copies of each chromosome, outside the pseudoautosomal regions and common CNVs."""
    region_t, normal_rs = fit.survey.region_t, fit.shared.normal_ploidy_rs
    regions, first = np.unique(region_t, return_index=True)
    regions, first = (column[np.argsort(first)][regions[np.argsort(first)] >= layout.X] for column in (regions, first))
    with np.errstate(invalid="ignore"):
        copies_rs = np.where(normal_rs > 0, sums_r2s[:, 1] / sums_r2s[:, 0] * normal_rs, 0)
    copies_rs[:, fit.survey.masks.empty_s] = np.nan
    names = fit.cohort.samples["sample"]
    return pd.DataFrame(
        {
            "sample": names.array.repeat(len(regions)),
            "contig": fit.cohort.targets["contig"].array.take(np.tile(first, len(names))),
            "ploidy": fit.shared.ploidy_rs[regions].T.ravel(),
            "copies": copies_rs[regions].T.ravel().round(3),
        }
    )


def factor_table(fit: Fit) -> pd.DataFrame:
    factor_sk = np.where(fit.survey.masks.empty_s[:, None], np.nan, fit.shared.samples.factor_sk.astype(np.float64))
    factors = {f"factor{k + 1}": factor_s.round(3) for k, factor_s in enumerate(factor_sk.T)}
    return fit.cohort.samples[["sample"]].assign(**factors)
