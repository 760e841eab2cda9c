"""From the segments and the evidence to a result: its tables, and the large files that the workers write."""

import pandas as pd

from covmodel import tables
from covmodel.blindspots import write_blind_spots
from covmodel.caller import Called
from covmodel.clinic.exons import annotate_calls
from covmodel.cohort import ScratchFolder
from covmodel.evidence import EvidenceStore
from covmodel.fitting import Fit
from covmodel.genes import Genes
from covmodel.intervals import TargetIndex
from covmodel.io.atomic import VCF_NAME
from covmodel.online.frozen import FrozenFit
from covmodel.online.making import model_of
from covmodel.online.site_counts import SiteCounts
from covmodel.result import Result
from covmodel.vcf.cohort import write_vcf


def assemble(
    fit: Fit, called: Called, store: EvidenceStore, scratch: ScratchFolder, exons: pd.DataFrame | None
) -> Result:
    pool, targets = fit.pool, fit.cohort.targets
    events, genes = tables.event_table(called.segments, fit), Genes(targets)
    samples = tables.sample_table(events, fit)
    blind_spots, vcf = scratch.path / "blind_spots.tsv", scratch.path / VCF_NAME
    written = write_blind_spots(pool, store, targets, genes, samples, blind_spots)
    calls, sites = tables.call_tables(events, samples, targets, genes)
    if exons is not None:
        calls, sites["genes"] = annotate_calls(calls, targets, exons), annotate_calls(sites, targets, exons)["genes"]
    if isinstance(fit, FrozenFit):
        samples["learned"] = fit.learned_s
    targets = tables.target_table(fit, called.params)
    extents = TargetIndex(targets).rows(sites)
    known_j = fit.known_frequencies(*extents, (sites["type"] == "DEL").to_numpy())
    tabled = {"calls": calls, "sites": sites, "samples": samples, "targets": targets}
    callable_j = write_vcf(pool, store, vcf, **tabled, genome=fit.survey.genome, known_j=known_j)
    tables.add_frequencies(calls, sites, callable_j, known_j)
    model = model_of(fit, called, samples, SiteCounts.of(*extents, sites))
    callable_s, callable_t = written.result()
    samples["callable"], targets["callable"] = callable_s.round(4), callable_t.round(3)
    ploidy, factors = tables.ploidy_table(fit, called.sums_r2s), tables.factor_table(fit)
    result = Result(calls, samples, targets, sites, ploidy, factors, model, {}, store, blind_spots, vcf, scratch, exons)
    vars(result)["genes"] = genes  # fills its cache
    return result
