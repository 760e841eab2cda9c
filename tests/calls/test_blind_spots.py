"""Blind spots and callable shares against plain loops over the power, whether saved or made on demand."""

import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from covmodel import InputError, Result
from covmodel.blocks.pool import Pool
from covmodel.calls import blind_spot_table, blind_spots
from covmodel.data.evidence import NO_CALLS_NAME, EvidenceStore
from covmodel.data.no_calls import EVERY_SAMPLE, Reason
from tests.support.awkward import EMPTY, NAMES, Y, awkward_result
from tests.support.commands import command
from tests.support.doubted import no_calls_of

NO_CALLS = [(EVERY_SAMPLE, 62, 67, Reason.UNCLEAR_BASELINE), (2, Y - 3, Y + 5, Reason.UNKNOWN_SEX)]


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    """Return the awkward result with random powers, and no-calls that cross a chunk's end and a woman's Y."""
    original = awkward_result()
    folder = tmp_path_factory.mktemp("blind") / "evidence"
    shutil.copytree(original.evidence.path, folder, ignore=shutil.ignore_patterns(NO_CALLS_NAME))
    store = EvidenceStore(folder)
    store.write_no_calls(no_calls_of(NO_CALLS))
    percent_ts = store.array("power").read(np.arange(len(original.targets)))
    drawn_ts = np.random.default_rng(0).choice(np.int8([0, 79, *[80, 100] * 8]), percent_ts.shape)
    blind_spots.write_power(store, 0, np.where(percent_ts < 0, percent_ts, drawn_ts))
    return replace(original, evidence=store)


def test_the_table_lists_each_gene_and_sample_with_a_blind_target(result, monkeypatch):
    monkeypatch.setattr(blind_spot_table, "PART_CELLS", 3000)
    is_blind_ts = result.power().to_numpy() < 0.8
    lines = []
    for _, gene in result.targets.groupby(np.cumsum(result.genes.opens_t)):
        for column, name in enumerate(NAMES):
            blind = gene[is_blind_ts[gene.index, column]]
            if len(blind):
                lines.append([name, blind["start"].iloc[0], blind["end"].iloc[-1], len(blind), len(gene)])
    assert result.blind_spots_of().drop(columns=["gene", "contig"]).to_numpy().tolist() == lines


@pytest.mark.parametrize("is_saved", [False, True])
def test_callable_shares_leave_out_no_calls_and_failed_samples(result, is_saved, tmp_path, monkeypatch):
    monkeypatch.setattr(blind_spots, "TASK_CELLS", 12_000)
    if is_saved:
        result.save(tmp_path / "out")
    store = Result.load(tmp_path / "out").evidence if is_saved else result.evidence
    share_s, share_t = blind_spots.callable_shares(Pool(None, 1), store, result.failed_s).result()
    power = result.power()
    is_callable = (power >= 0.8).where(power.notna()).astype(float)
    assert result.failed_s[EMPTY]
    np.testing.assert_allclose(share_s, is_callable.mean(axis=0))
    np.testing.assert_allclose(share_t, is_callable.loc[:, ~result.failed_s].mean(axis=1))


def test_a_long_table_is_made_on_demand_with_the_same_content(result, tmp_path, monkeypatch):
    result.save(tmp_path / "small")
    monkeypatch.setattr(blind_spot_table, "MAX_SAVED_LINES", 100)
    result.save(tmp_path / "large")
    assert not (tmp_path / "large" / "blind_spots.tsv").exists()
    saved = (tmp_path / "small" / "blind_spots.tsv").read_text()
    assert command(f"blind-spots {tmp_path / 'large'}") == saved
    header, *lines = saved.splitlines(keepends=True)
    own = [line for line in lines if line.startswith(("007\t", "s30\t"))]
    assert command(f"blind-spots {tmp_path / 'large'} --sample s30 --sample 007") == "".join([header, *own])

    large = Result.load(tmp_path / "large")
    whole = large.blind_spots
    pd.testing.assert_frame_equal(large.blind_spots_of("007"), whole[whole["sample"] == "007"].reset_index(drop=True))
    assert large.blind_spots_of([]).empty
    with pytest.raises(InputError, match="no sample"):
        large.blind_spots_of("nobody")
