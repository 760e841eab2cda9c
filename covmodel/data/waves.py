"""Keeps each sample's waves with the evidence, so that a long interval can be genotyped as honestly as it is called."""

from covmodel.data.evidence import WAVES_NAME, EvidenceStore
from covmodel.hmm.waves import Waves
from covmodel.io.records import read_record, write_record


def write_waves(store: EvidenceStore, waves: Waves) -> None:
    """Write the waves. That must be done before any genotype is read."""
    write_record(store.path / WAVES_NAME, waves)


def read_waves(store: EvidenceStore) -> Waves:
    """Return the waves. A result of release 0.1.0 has none."""
    store.require_same()
    path = store.path / WAVES_NAME
    return read_record(path, Waves) if path.exists() else Waves.none(store.array("counts").shape[1])
