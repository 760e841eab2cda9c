"""The tables of calls and of sites."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from covmodel.blocks.courier import Courier
from covmodel.calls.events import Events
from covmodel.calls.exons import describe_calls
from covmodel.calls.filters import Reasons, has_any, spell_out, target_cautions
from covmodel.calls.grouping import group_calls, site_names
from covmodel.core.arrays import changes
from covmodel.data.columns import CALLS, SITES
from covmodel.data.findings import PASS, people_of
from covmodel.data.model.site_counts import SiteCounts
from covmodel.genome.genes import Genes
from covmodel.genome.target_index import TargetIndex

# The model does not describe a failed sample, so its calls' qualities are squeezed below this, which is below PASS.
MAX_FAILED_QUALITY = 7
ANNOTATED_PLACES = 20_000  # in one task, by judgement: each task first sorts all of the annotation


@dataclass(frozen=True)
class CallTables:
    """The calls and their sites, each with its `first` and `stop` row of the targets."""

    calls: pd.DataFrame
    sites: pd.DataFrame
    call_rows: pd.DataFrame
    site_rows: pd.DataFrame
    founder_j: np.ndarray  # for each site, a call that has its extent
    site_n: np.ndarray  # each call's row of `sites`, or -1

    def annotated(self, exons: pd.DataFrame, courier: Courier) -> Self:
        """Return the tables with an annotation's genes, and the calls with its exons and consequences too."""
        keys = ["contig", "start", "end"]
        place_n = self.calls.groupby(keys, sort=False).ngroup().to_numpy()
        places = self.calls[keys].iloc[np.unique(place_n, return_index=True)[1]]
        sent = courier.share(exons)
        lows = range(0, max(len(places), 1), ANNOTATED_PLACES)
        parts = [courier.submit(describe_calls, places.iloc[low : low + ANNOTATED_PLACES], sent) for low in lows]
        found = pd.concat(courier.pool.gather(parts)).drop(columns=keys)
        calls = self.calls.assign(**{name: found[name].array.take(place_n) for name in found.columns})
        return replace(self, calls=calls, sites=self.sites.assign(genes=calls["genes"].array.take(self.founder_j)))

    def with_frequencies(self, callable_j: np.ndarray, known_j: np.ndarray | None) -> Self:
        """Return the tables with the sites' frequencies: a saved model's if they are known, and else the cohort's."""
        frequency_j = self.sites["carriers"] / callable_j if known_j is None else known_j
        sites = self.sites.assign(callable=callable_j, frequency=rounded_frequencies(frequency_j))
        calls = self.calls.assign(frequency=np.append(sites["frequency"], 0)[self.site_n])
        return replace(self, calls=calls, sites=sites)

    def site_counts(self) -> SiteCounts:
        """Return the sites in the form that a model has, and in the order of `sites`."""
        return SiteCounts(
            first=self.site_rows["first"].to_numpy(),
            stop=self.site_rows["stop"].to_numpy(),
            is_loss=(self.sites["type"] == "DEL").to_numpy(),
            carriers=self.sites["carriers"].to_numpy(np.float64),
            callable=self.sites["callable"].to_numpy(np.float64),
        )


def rounded_frequencies(frequency_j: pd.Series | np.ndarray) -> np.ndarray:
    """Return frequencies with four decimals, or with seven under 0.001, so that one carrier in a biobank is not 0."""
    return np.where(frequency_j < 0.001, frequency_j.round(7), frequency_j.round(4))


def tabulate_calls(
    events: Events, samples: pd.DataFrame, targets: pd.DataFrame, usable_t: np.ndarray, genes: Genes, filters: Reasons
) -> CallTables:
    """Return the calls and the sites that group them. Their frequencies wait for the sites to be genotyped."""
    passes = ~has_any(filters)
    site, founder = group_calls(events.first, events.stop, events.is_loss, passes)

    is_failed = filters["failed_sample"]
    quality = events.quality / (1 + is_failed * events.quality / MAX_FAILED_QUALITY)
    ceiling = np.where(is_failed, quality, np.inf)

    def bounded(other_quality: np.ndarray) -> np.ndarray:
        return np.abs(np.minimum(other_quality, ceiling)).round(1)  # abs turns -0.0 into 0.0

    def holds_any(flag_t: np.ndarray) -> np.ndarray:
        flagged_before = np.r_[0, np.cumsum(flag_t)]
        return flagged_before[events.stop] > flagged_before[events.first]

    with_variants = {}
    if events.allele_support is not None:
        with_variants = {"allele_support": events.allele_support.round(1) + 0.0, "het_sites": events.het_sites}
    calls = CALLS.build(
        sample=samples["sample"].array.take(events.sample),
        contig=targets["contig"].array.take(events.first),
        start=targets["start"].to_numpy()[events.first],
        end=_last_bases(events, targets, usable_t),
        type=pd.Series(["DUP", "DEL"]).array.take(events.is_loss.astype(np.intp)),
        cn=events.cn,
        quality=quality.round(2),
        targets=events.targets,
        filter=spell_out(filters, PASS),
        ploidy=events.ploidy,
        ratio=events.ratio.round(3),
        fraction=events.fraction.round(2),
        cn_quality=bounded(events.cn_quality),
        start_quality=bounded(events.start_quality),
        end_quality=bounded(events.end_quality),
        genes=genes.within(events.first, events.stop),
        site="",
        frequency=0.0,
        caution=spell_out({name: holds_any(flag_t) for name, flag_t in target_cautions(targets).items()}, ""),
        **with_variants,
    )
    calls["site"] = site_names(calls.iloc[founder]).array.take(site)
    call_rows = pd.DataFrame({"first": events.first, "stop": events.stop}, dtype=np.int64)

    carrier_pairs = np.sort(site[passes] * len(samples) + people_of(samples)[events.sample[passes]])
    carrier_pairs = carrier_pairs[changes(carrier_pairs)]
    founders = calls.iloc[founder].reset_index(drop=True)
    sites = SITES.build(
        **{name: founders[name] for name in ("site", "contig", "start", "end", "type", "targets", "genes")},
        carriers=np.bincount(carrier_pairs // len(samples), minlength=len(founder)),
        callable=0,
        frequency=0.0,
    )
    site_rows = call_rows.iloc[founder].reset_index(drop=True)
    return CallTables(
        calls=calls, sites=sites, call_rows=call_rows, site_rows=site_rows, founder_j=founder, site_n=site
    )


def _last_bases(events: Events, targets: pd.DataFrame, usable_t: np.ndarray) -> np.ndarray:
    """Return where each event ends. That is not its last target's end if an earlier one reaches further."""
    end_t = targets["end"].to_numpy()
    on_axis_t = TargetIndex(targets).end_t
    is_nested_t = on_axis_t < np.maximum.accumulate(on_axis_t)
    end = end_t[events.stop - 1]
    for i in np.flatnonzero(is_nested_t[events.stop - 1] & (events.stop - events.first > 1)):
        rows = slice(events.first[i], events.stop[i])
        end[i] = end_t[rows].max(where=usable_t[rows], initial=end[i])
    return end
