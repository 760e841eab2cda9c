"""From the segments and the evidence to a result: its tables, and the large files that the workers write."""

from covmodel import tables
from covmodel.blindspots import write_blind_spots
from covmodel.caller import Called
from covmodel.cohort import ScratchFolder
from covmodel.evidence import EvidenceStore
from covmodel.fitting import Fit
from covmodel.genes import Genes
from covmodel.io.atomic import VCF_NAME
from covmodel.model import Model
from covmodel.result import Result
from covmodel.vcf.cohort import write_vcf


def assemble(fit: Fit, called: Called, model: Model, store: EvidenceStore, scratch: ScratchFolder) -> Result:
    pool, targets = fit.pool, fit.cohort.targets
    events, genes = tables.event_table(called.segments, fit), Genes(targets)
    samples = tables.sample_table(events, fit)
    blind_spots, vcf = scratch.path / "blind_spots.tsv", scratch.path / VCF_NAME
    written = write_blind_spots(pool, store, targets, genes, samples, blind_spots)
    calls, sites = tables.call_tables(events, samples, targets, genes)
    targets = tables.target_table(fit, called.params)
    callable_j = write_vcf(
        pool, store, vcf, calls=calls, sites=sites, samples=samples, targets=targets, genome=model.genome
    )
    tables.add_frequencies(calls, sites, callable_j)
    callable_s, callable_t = written.result()
    samples["callable"], targets["callable"] = callable_s.round(4), callable_t.round(3)
    ploidy, factors = tables.ploidy_table(fit, called.sums_r2s), tables.factor_table(fit)
    return Result(calls, samples, targets, sites, ploidy, factors, model, {}, store, blind_spots, vcf, scratch)
