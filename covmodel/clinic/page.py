"""One patient's report, as JSON and as a page to print and sign. The page's wording is in templates/patient.html."""

import json
from base64 import b64encode
from collections import Counter
from functools import cache
from itertools import groupby
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined, Template, TemplateError, TemplateSyntaxError
from jinja2.sandbox import SandboxedEnvironment

from covmodel.calls.blind_spots import CALLABLE_PERCENT
from covmodel.clinic.case import Case
from covmodel.clinic.follow_up import follow_up_bed
from covmodel.clinic.gene_plot import gene_plot
from covmodel.clinic.patient import FOUND, INCOMPLETE, NEGATIVE, NOT_TARGETED, UNKNOWN_NAME, Patient
from covmodel.errors import InputError
from covmodel.genome.loci import parse_locus
from covmodel.hmm.emissions import N_STATES
from covmodel.io.atomic import require_new_folder, whole_folder
from covmodel.io.text import FilePath

RESULT_ORDER = (FOUND, INCOMPLETE, UNKNOWN_NAME, NOT_TARGETED, NEGATIVE)  # the most pressing first
# These keep the page printable, by judgement. report.json has no such limits.
MAX_PICTURES = 100
MAX_LISTED_PARTS = 40


def write_case(case: Case, report: dict[str, Any], out: Path, template: FilePath | None = None) -> None:
    """Write what `Case.describe` gave into a new folder, as report.json, report.html and follow_up.bed."""
    require_new_folder(out)
    page = render_page(case.people, report, template)
    with whole_folder(out) as folder:
        (folder / "report.json").write_text(json.dumps(report, allow_nan=False, indent=2) + "\n")
        (folder / "report.html").write_text(page, encoding="utf-8")
        (folder / "follow_up.bed").write_text(follow_up_bed(report), encoding="utf-8")


def render_page(people: list[Patient], report: dict[str, Any], template: FilePath | None = None) -> str:
    """Return the page's HTML. It holds its own pictures and style."""
    reports = [report, *report["relatives"]]
    members = [_member(person, own) for person, own in zip(people, reports, strict=True)]
    values = {"report": report, "members": members, "highest_cn": N_STATES - 1, "callable_percent": CALLABLE_PERCENT}
    if template is None:
        return page_template("patient.html").render(values)
    try:
        # A template may come from another lab, so it is not let near Python's internals.
        text = Path(template).read_text(encoding="utf-8-sig")
        return _environment(SandboxedEnvironment).from_string(text).render(values)
    except OSError as error:
        raise InputError(f"{template}: cannot be opened ({error.strerror}). Give a readable file.") from None
    except (TemplateError, ArithmeticError, LookupError, TypeError, ValueError, RecursionError) as error:
        line = f", line {error.lineno}" if isinstance(error, TemplateSyntaxError) else ""
        raise InputError(f"{template}{line}: the template cannot be used ({error}). Correct it.") from None


def page_template(name: str) -> Template:
    """Return one of the files in templates/."""
    return _environment(Environment).get_template(name)


def _member(patient: Patient, report: dict[str, Any]) -> dict[str, Any]:
    """Return what the page shows of one person."""
    genes = sorted(report["genes"], key=lambda gene: RESULT_ORDER.index(gene["result"]))
    found = [gene for gene in genes if gene["calls"]]
    return {
        "report": report,
        "genes": genes,
        "found": found,
        "paralogs": list({each["gene"]: each for gene in genes for each in gene.get("paralogs", [])}.values()),
        "tally": Counter(gene["result"] for gene in genes),
        "pictures": [_picture(patient, gene) for gene in found[:MAX_PICTURES]],
    }


def _picture(patient: Patient, gene: dict[str, Any]) -> str | None:
    """Return the SVG of a gene's or region's entry in base64, or None if it has no target to draw."""
    locus = parse_locus(gene.get("region", ""))
    request = patient.finder.region(locus) if locus else patient.find_gene(gene["gene"])
    if request is None or not gene.get("targets"):
        return None
    picture = page_template("gene.svg").render(plot=gene_plot(patient, request))
    return b64encode(picture.encode()).decode()


@cache
def _environment(kind: type[Environment]) -> Environment:
    environment = kind(
        loader=PackageLoader("covmodel.clinic"),
        autoescape=True,
        undefined=StrictUndefined,  # a misspelt name must not leave a silent gap in a clinical report
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["spell"] = format
    environment.filters["parts_in_words"] = _parts_in_words
    environment.filters["css_text"] = _css_text
    return environment


def _css_text(text: str) -> str:
    """Return text for a string of CSS, in which it stays text whatever it holds."""
    return "".join(letter if letter.isascii() and letter.isalnum() else f"\\{ord(letter):06x}" for letter in text)


def _parts_in_words(parts: list[str]) -> str:
    """Return words such as "exon 2", "exons 2-4, 7" or "exon 3, and target 1:100-250"."""
    if not parts:
        return "an intron"
    listed = parts[:MAX_LISTED_PARTS]
    targets = [part for part in listed if ":" in part and " of " not in part]
    exons = [part for part in listed if part not in targets]
    phrases = []
    for transcript, own in groupby(exons, key=lambda part: part.partition(" of ")[2]):
        ranges = ", ".join(part.partition(" of ")[0] for part in own)
        noun = "exon" if ranges.isdecimal() else "exons"
        phrases.append(f"{noun} {ranges} of {transcript}" if transcript else f"{noun} {ranges}")
    if targets:
        phrases.append(f"{'target' if len(targets) == 1 else 'targets'} {', '.join(targets)}")
    if len(parts) > MAX_LISTED_PARTS:
        phrases.append(f"{len(parts) - MAX_LISTED_PARTS:,} more, in report.json")
    return ", and ".join(phrases)
