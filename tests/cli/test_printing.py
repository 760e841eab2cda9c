"""The progress lines and the closing summary."""

from pathlib import Path
from types import SimpleNamespace

import pandas as pd

from covmodel.cli.progress import PlainProgress
from covmodel.cli.summary import summarize


def test_plain_progress_skips_quick_stages_and_repeats(capsys):
    seconds = iter([0, 1, 4, 5, 9, 10])
    progress = PlainProgress(clock=lambda: next(seconds))
    for stage, fraction in [("read", 1.0), ("fit", 0.2), ("fit", 0.25), ("fit", 0.29), ("fit", 0.5)]:
        progress(stage, fraction)
    assert capsys.readouterr().err == "[4 s] fit: 20%\n[10 s] fit: 50%\n"


def test_summary_counts_and_keeps_names_as_they_are():
    result = SimpleNamespace(
        calls=pd.DataFrame({"type": ["DEL", "DEL", "DUP", "DUP"], "filter": ["PASS", "PASS", "PASS", "weak"]}),
        samples=pd.DataFrame({"sample": ["[/bold]:smile:", *"abcdefgh"], "status": ["empty"] * 7 + ["PASS"] * 2}),
        targets=pd.DataFrame({"status": ["PASS", "no_reads"]}),
        no_calls=pd.DataFrame(),
        notes=["EM did not converge."],
        run={"factors": 3},
    )
    assert summarize(result, Path("[red]out")).splitlines() == [
        "Samples  2 of 9 PASS",
        "         [/bold]:smile:: empty",
        "         a: empty",
        "         b: empty",
        "         c: empty",
        "         d: empty",
        "         and 2 more in samples.tsv",
        "Targets  1 of 2 PASS",
        "Factors  3",
        "Calls    3 PASS (2 DEL, 1 DUP), 1 filtered",
        "Note     EM did not converge.",
        "Results  [red]out (start with report.html or calls.tsv)",
    ]
