"""The frequencies of a batch's sites, when it is called against a saved model."""

import numpy as np
import pandas as pd

from covmodel.calls.call_table import CallTables
from covmodel.calls.events import Events
from covmodel.data.findings import PASS
from covmodel.fit.finished import FinishedFit

# By judgement: two carriers are often a parent and a child, whose rare CNV must still pass a filter on frequency.
MIN_BATCH_CARRIERS = 3


def frequencies_with_model(fit: FinishedFit, tables: CallTables, events: Events, failed_s: np.ndarray) -> np.ndarray:
    """Return each site's frequency among the model's samples. `events` are the calls, in rows of the fitted targets.

    A site that the model lacks and several of the batch carry is not rare. It gets its frequency among the samples of
    both, as a run on all of them would give it.
    """
    against = fit.problem.against
    assert against is not None
    founders = events[tables.founder_j]
    first_j = against.rows[founders.first]
    stop_j = against.rows[founders.stop - 1] + 1
    known_j = against.whole.site_counts.frequencies(first_j, stop_j, founders.is_loss)

    is_counted_s = ~failed_s & (fit.survey.person_s == np.arange(len(failed_s)))
    is_counted_n = (tables.calls["filter"] == PASS).to_numpy() & is_counted_s[events.sample]
    carriers = pd.Series(events.sample[is_counted_n]).groupby(tables.site_n[is_counted_n]).nunique()
    carriers_j = carriers.reindex(range(len(known_j)), fill_value=0).to_numpy()
    n_samples = max(against.whole.training.weight + (is_counted_s & ~fit.problem.trained_before_s).sum(), 1)
    is_new_j = (known_j == 0) & (carriers_j >= MIN_BATCH_CARRIERS)
    return np.where(is_new_j, np.minimum(carriers_j / n_samples, 1), known_j)
