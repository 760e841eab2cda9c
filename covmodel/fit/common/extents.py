"""Where a shared CNV begins and ends. The best of the guessed stretches grow over the neighbours that agree."""

import numpy as np

from covmodel.core.arrays import spans, stretches
from covmodel.core.device import to_host
from covmodel.fit.common.explanations import Explainer, Explanations
from covmodel.fit.common.summing import Stretches, Summer

REACH = 3  # neighbours that are tried on each side in a round. Tuned for speed.
GROWTH_ROUNDS = 6  # by judgement: sites swallow one another, so their lengths grow fast
STEP_COST = 0.5  # in nats. By judgement: it keeps a site from spreading over targets that say nothing.


def without_overlaps(places: Stretches, advantage_j: np.ndarray) -> np.ndarray:
    """Return which stretches remain, in order, if each gives way to those with a greater advantage."""
    taken_t = np.zeros(places.stop_j.max(initial=0), bool)
    kept = []
    for j in np.argsort(-advantage_j, kind="stable"):
        own = slice(places.first_j[j], places.stop_j[j])
        if not taken_t[own].any():
            taken_t[own] = True
            kept.append(j)
    kept_n = np.array(kept, np.int64)
    return kept_n[np.argsort(places.first_j[kept_n])]


def grow(
    places: Stretches,
    found: Explanations,
    may_grow_j: np.ndarray,
    summer: Summer,
    explainer: Explainer,
    linked_t: np.ndarray,
) -> tuple[Stretches, Explanations]:
    """Let each site take in the neighbours that its carriers explain better than their own explanations do.

    A neighbour is a single target, or a whole site. The sites must be in order, and must not overlap.
    """
    plain_t = np.full(len(linked_t), np.nan)
    for _ in range(GROWTH_ROUNDS):
        wanted = _wanted_extents(places, found, may_grow_j, summer, explainer, linked_t, plain_t)
        has_grown_j = wanted.length_j > places.length_j
        if not has_grown_j.any():
            break
        kept, places = _settle(places, wanted, found.advantage_j)
        may_grow_j = has_grown_j[kept]
        grown = places[may_grow_j]
        found = found[kept]
        if len(grown):
            again = explainer.best(summer(grown))
            order = np.argsort(np.argsort(may_grow_j, kind="stable"))
            found = Explanations.join([found[~may_grow_j], again])[order]
    return places, found


def _wanted_extents(
    places: Stretches,
    found: Explanations,
    may_grow_j: np.ndarray,
    summer: Summer,
    explainer: Explainer,
    linked_t: np.ndarray,
    plain_t: np.ndarray,
) -> Stretches:
    """Return how far each site would reach if no other stood in its way.

    `plain_t` keeps the scores of single targets from one round to the next. It is NaN where none has been needed.
    """
    # Axis u lists the units: the sites, and each target outside them.
    opens_t = np.ones(len(linked_t), bool)
    opens_t[spans(places.first_j + 1, places.stop_j)] = False
    first_u, stop_u = stretches(opens_t)
    units = Stretches(first_j=first_u, stop_j=stop_u)
    unit_j = np.searchsorted(first_u, places.first_j)
    chain_u = np.cumsum(~linked_t)[first_u]

    # Axis d lists the two directions, and r the distance.
    unit_jdr = unit_j[:, None, None] + np.array([[-1], [1]]) * np.arange(1, REACH + 1)
    is_tried_jdr = may_grow_j[:, None, None] & (unit_jdr >= 0) & (unit_jdr < len(first_u))
    unit_jdr = unit_jdr.clip(0, len(first_u) - 1)
    is_tried_jdr &= chain_u[unit_jdr] == chain_u[unit_j][:, None, None]
    site_n = np.nonzero(is_tried_jdr)[0]
    unit_n = unit_jdr[is_tried_jdr]
    if not len(unit_n):
        return places

    singles = first_u[np.setdiff1d(unit_n, unit_j)]
    singles = singles[np.isnan(plain_t[singles])]
    if len(singles):
        plain_t[singles] = explainer.plain_scores(summer(Stretches(first_j=singles, stop_j=singles + 1)))
    own_u = plain_t[first_u]
    own_u[unit_j] = found.score_j
    neighbours = summer(units[unit_n])
    sites = found[site_n]
    _, score_n = explainer.given_copies(neighbours, sites.chance_jcs, sites.leak_j)
    gain_jdr = np.full(unit_jdr.shape, -np.inf)
    gain_jdr[is_tried_jdr] = np.where(to_host(neighbours.n_targets_j) > 0, score_n - own_u[unit_n] - STEP_COST, 0)
    taken_jd = np.pad(np.cumsum(gain_jdr, axis=2), ((0, 0), (0, 0), (1, 0))).argmax(axis=2)
    return Stretches(first_j=first_u[unit_j - taken_jd[:, 0]], stop_j=stop_u[unit_j + taken_jd[:, 1]])


def _settle(places: Stretches, wanted: Stretches, advantage_j: np.ndarray) -> tuple[np.ndarray, Stretches]:
    """Return the sites that others have not swallowed, and their new extents. The greatest advantage goes first."""
    taken_t = np.zeros(wanted.stop_j.max(), bool)
    first_j = places.first_j.copy()
    stop_j = places.stop_j.copy()
    is_kept_j = np.zeros(len(first_j), bool)
    for j in np.argsort(-advantage_j, kind="stable"):
        if taken_t[first_j[j]]:
            continue
        while first_j[j] > wanted.first_j[j] and not taken_t[first_j[j] - 1]:
            first_j[j] -= 1
        while stop_j[j] < wanted.stop_j[j] and not taken_t[stop_j[j]]:
            stop_j[j] += 1
        taken_t[first_j[j] : stop_j[j]] = True
        is_kept_j[j] = True
    kept = np.flatnonzero(is_kept_j)
    return kept, Stretches(first_j=first_j, stop_j=stop_j)[kept]
