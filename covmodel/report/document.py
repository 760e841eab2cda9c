"""Joins the files in page/ and the run's data into one document."""

import os
from base64 import b64encode
from hashlib import sha256
from pathlib import Path

from covmodel.data.findings import Findings
from covmodel.report.content import Content, Limits
from covmodel.report.packing import pack

PAGE = Path(__file__).with_name("page")
SCRIPTS = ("data", "elements", "axes", "health", "track", "plot", "search", "blind", "call", "calls", "samples", "main")


def write_report(result: Findings, path: str | os.PathLike[str], limits: Limits | None = None) -> None:
    style = _text("style.css")
    script = "\n".join(_text(f"{name}.js") for name in SCRIPTS)
    policy = (
        f"default-src 'none'; script-src {_source(script)}; style-src {_source(style)}; img-src data:; "
        "base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
    )
    before, after = _text("index.html").format(policy=policy, style=style, script=script, data="\0").split("\0")
    data = pack(Content(result, limits or Limits()).build())
    with open(path, "wb") as file:
        file.writelines([before.encode(), data, after.encode()])


def _text(name: str) -> str:
    return (PAGE / name).read_text(encoding="utf-8")


def _source(text: str) -> str:
    """What lets this very text, and no other, run in the page."""
    return f"'sha256-{b64encode(sha256(text.encode()).digest()).decode()}'"
