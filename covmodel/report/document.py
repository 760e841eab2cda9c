"""The report as one document, joined from the files in page/ and a run's data."""

import os
from base64 import b64encode
from hashlib import sha256
from pathlib import Path
from typing import Any

import pandas as pd

from covmodel.blocks.courier import Courier
from covmodel.blocks.pool import Future, Pool
from covmodel.calls.no_call_table import no_call_table
from covmodel.data.findings import Findings
from covmodel.report.content import page_content
from covmodel.report.limits import Limits
from covmodel.report.packing import pack

PAGE_FOLDER = Path(__file__).with_name("page")
SCRIPTS = (
    "data",
    "elements",
    "axes",
    "labels",
    "health",
    "track",
    "alleles",
    "plot",
    "search",
    "blind",
    "call",
    "review",
    "calls",
    "address",
    "no_calls",
    "paralogs",
    "samples",
    "main",
)
_DATA_MARK = "\0"


def write_report(result: Findings, path: str | os.PathLike[str], limits: Limits | None = None) -> None:
    """Write a run's report as one HTML file, which needs no network.

    Parameters
    ----------
    result
        What the run found.
    path
        The file to write. One that exists is replaced.
    limits
        How much the page may hold. By default, as much as in a result folder's report.html.
    """
    courier = Courier(Pool(None, threads=1), Path(path).parent)
    Path(path).write_bytes(start_page(result, no_call_table(result), limits or Limits(), courier).result())


def start_page(findings: Findings, no_calls: pd.DataFrame, limits: Limits, courier: Courier) -> Future:
    """Have the workers make the report, given the table of no-calls, and return the future of its bytes."""
    content = page_content(findings, no_calls, limits, courier.pool)
    return courier.submit(_page, content.values, content.points, content.blind_spots, content.alleles)


def _page(
    values: dict[str, Any], points: dict[str, Any], blind_spots: dict[str, Any] | None, alleles: dict[str, Any] | None
) -> bytes:
    style = _page_file("style.css")
    script = "\n".join(_page_file(f"{name}.js") for name in SCRIPTS)
    # The browser runs this script and this style alone, makes no request, and refuses to parse text as markup.
    policy = (
        f"default-src 'none'; script-src {_hash_source(script)}; style-src {_hash_source(style)}; img-src data:; "
        "base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
    )
    # The data can be tens of megabytes, so they stay bytes, and go between the halves of the page.
    page = _page_file("index.html").format(policy=policy, style=style, script=script, data=_DATA_MARK)
    before, after = page.split(_DATA_MARK)
    data = pack(values | {"plots": values["plots"] | points, "blind": blind_spots, "alleles": alleles})
    return b"".join([before.encode(), data, after.encode()])


def _page_file(name: str) -> str:
    return (PAGE_FOLDER / name).read_text(encoding="utf-8")


def _hash_source(text: str) -> str:
    """Return the source expression by which a content security policy allows exactly this text."""
    digest = b64encode(sha256(text.encode()).digest()).decode()
    return f"'sha256-{digest}'"
