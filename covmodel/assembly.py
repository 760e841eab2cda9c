"""From the segments and the evidence to a result: its tables, and the large files that the workers write."""

from functools import partial

from covmodel import tables
from covmodel.blindspots import write_blind_spots
from covmodel.caller import Called
from covmodel.cohort import ScratchFolder
from covmodel.evidence import EvidenceStore
from covmodel.fitting import Fit
from covmodel.genes import Genes
from covmodel.genotypes import count_callable
from covmodel.model import Model
from covmodel.result import Result


def assemble(fit: Fit, called: Called, model: Model, store: EvidenceStore, scratch: ScratchFolder) -> Result:
    pool, targets = fit.pool, fit.cohort.targets
    events, genes = tables.event_table(called.segments, fit), Genes(targets)
    samples = tables.sample_table(events, fit)
    count = partial(count_callable, pool, store, failed_s=samples["failed"].to_numpy())
    blind_spots = scratch.path / "blind_spots.tsv"
    written = write_blind_spots(pool, store, targets, genes, samples, blind_spots)
    calls, sites = tables.call_tables(events, samples, targets, genes, count)
    callable_s, callable_t = written.result()
    samples["callable"] = callable_s.round(4)
    listed = (
        tables.target_table(fit, called.params, callable_t),
        sites,
        tables.ploidy_table(fit, called.sums_r2s),
        tables.factor_table(fit),
    )
    return Result(calls, samples, *listed, model, {}, store, blind_spots, scratch)
