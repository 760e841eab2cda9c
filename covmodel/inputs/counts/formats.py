"""Which tool wrote a table of counts, and so what its columns mean."""

import json
import re
from dataclasses import dataclass, replace
from pathlib import PurePath, PureWindowsPath
from typing import Any

from covmodel.errors import InputError
from covmodel.inputs.columns import Columns, column_key, find_columns, is_bed_name, names_coordinates
from covmodel.inputs.targets import LOCUS
from covmodel.io.table import Table, split_line

RECIPE_PREFIX = "#covmodel-recipe"
# Counts that went by different rules are not joined. Stores record these words.
GATK = "GATK CollectReadCounts"
DEPTH_OF_COVERAGE = "GATK DepthOfCoverage"
CNVKIT = "CNVkit"
MOSDEPTH = "mosdepth"
FEATURECOUNTS = "featureCounts"
MULTICOV = "bedtools multicov"

_MEAN_DEPTH = "_mean_cvg"
_EXTENSIONS = re.compile(
    r"([._](counts?|multicov|regions|(anti)?targetcoverage))?(\.(bed|tsv|csv|txt|cnn))*(\.b?gz)?$", re.IGNORECASE
)


@dataclass(frozen=True)
class Layout:
    columns: Columns
    samples: list[str]  # the name of each of `columns.samples`
    notes: list[str]
    counted_by: str | None = None
    recipe: dict[str, Any] | None = None

    @property
    def depths(self) -> bool:
        """Whether the values are mean depths."""
        return self.counted_by in (DEPTH_OF_COVERAGE, CNVKIT, MOSDEPTH)


def is_header(names: list[str]) -> bool:
    return is_xhmm(names) or _is_depth_of_coverage(names) or names_coordinates(names)


def is_xhmm(names: list[str]) -> bool:
    """Its targets are columns."""
    return len(names) > 2 and all(LOCUS.fullmatch(name) for name in names[1:3])


def find_layout(table: Table) -> Layout:
    path, names = table.file.path, table.names
    where = f"{path}, line {table.header_line + (not table.has_header)}"
    if not table.has_header:
        return _headerless(table, where)
    if _is_depth_of_coverage(names):
        means = [index for index, name in enumerate(names) if name.casefold().endswith(_MEAN_DEPTH)]
        columns = Columns(names, {"locus": list(map(column_key, names)).index("target")}, means, zero_based=False)
        return Layout(columns, [names[index][: -len(_MEAN_DEPTH)] for index in means], [], DEPTH_OF_COVERAGE)
    columns = find_columns(names, where, is_bed_name(path))
    samples = [names[index] for index in columns.samples]
    keys = [column_key(name) for name in names] if len(names) < 20 else []
    if {"chromosome", "gene", "log2"}.issubset(keys):
        if others := {"spread", "weight", "probes"}.intersection(keys) or "depth" not in keys:
            kind = "a pooled reference, or normalized ratios" if others is not True else "a file without depths"
            raise InputError(f"{where}: this is {kind} from CNVkit. Give each sample's .targetcoverage.cnn.")
        columns = replace(columns, samples=[keys.index("depth")], zero_based=True)
        return Layout(columns, [_sample_of_file(path)], [], CNVKIT)
    if [column_key(name) for name in samples[:2]] == ["count"]:
        if sample := _read_group_sample(table, where):
            return Layout(columns, [sample], [], GATK)
        return Layout(columns, [_sample_of_file(path)], ["no @RG line names the sample, so the file's name does."])
    if [column_key(name) for name in names[:6]] == ["geneid", "chr", "start", "end", "strand", "length"]:
        stems = [re.sub(r"\.(bam|sam|cram)$", "", PureWindowsPath(name).name, flags=re.I) for name in samples]
        return Layout(columns, stems if len(set(stems)) == len(stems) else samples, [], FEATURECOUNTS)
    recipe = _recipe(table)
    return Layout(columns, samples, [] if recipe else columns.notes(), recipe=recipe)


def _is_depth_of_coverage(names: list[str]) -> bool:
    return "target" in map(column_key, names[:2]) and any(name.casefold().endswith(_MEAN_DEPTH) for name in names)


def _sample_of_file(path: str) -> str:
    return _EXTENSIONS.sub("", PurePath(path).name, count=1)


def _read_group_sample(table: Table, where: str) -> str | None:
    groups = (split_line(line, table.delimiter) for line in table.preamble if line.lstrip('"').startswith("@RG"))
    samples = sorted({cell[3:] for cells in groups for cell in cells if cell.startswith("SM:")})
    if len(samples) > 1:
        raise InputError(f"{where}: the @RG lines name several samples ({', '.join(samples[:3])}). Keep one.")
    return samples[0] if samples else None


def recipe_line(recipe: dict[str, Any]) -> bytes:
    return f"{RECIPE_PREFIX} {json.dumps(recipe)}\n".encode()


def _recipe(table: Table) -> dict[str, Any] | None:
    for line in table.preamble:
        text = split_line(line, table.delimiter)[0] if line.startswith('"') else line  # a spreadsheet quotes it
        if text.startswith(RECIPE_PREFIX):
            try:
                recipe, _ = json.JSONDecoder().raw_decode(text.removeprefix(RECIPE_PREFIX).lstrip())
            except ValueError:
                recipe = None
            if not isinstance(recipe, dict):
                raise InputError(
                    f"{table.file.path}: the {RECIPE_PREFIX} line is damaged. Copy it from the file as it was counted."
                )
            return recipe
    return None


def _headerless(table: Table, where: str) -> Layout:
    """A BED's columns, and then mosdepth's depth or multicov's counts."""
    path = table.file.path
    cells = table.first_cells[: sum(map(bool, table.names))]
    roles = {"contig": 0, "start": 1, "end": 2}
    named_by_mosdepth = ".regions.bed" in PurePath(path).name.casefold()
    depths = [index for index, cell in enumerate(cells) if re.fullmatch(r"\d+[.,]\d\d", cell)]
    if len(cells) in (4, 5) and (named_by_mosdepth or depths == [len(cells) - 1]):
        columns = Columns(table.names, roles | ({"name": 3} if len(cells) == 5 else {}), [len(cells) - 1], True)
        return Layout(columns, [_sample_of_file(path)], [], MOSDEPTH)
    first = 1 + max([2, *(index for index, cell in enumerate(cells) if not re.fullmatch(r"-?\d*(\.\d+)?", cell))])
    if (
        first == 6 and cells[5] in ("+", "-", ".") and cells[6:8] == cells[1:3]
    ):  # thickStart and thickEnd, then a colour
        first = 9 if cells[8:9] == ["0"] else 8
    if first == len(cells) or any(line.startswith("@") for line in table.preamble) or table.has_dictionary:
        raise InputError(
            f"{where}: there is no header, and these look like intervals without counts. Give targets with --targets, "
            "and start a matrix with a row that names contig, start, end (1-based) and each sample."
        )
    columns = Columns(table.names, roles | ({"name": 3} if first > 3 else {}), list(range(first, len(cells))), True)
    stem, alone = _sample_of_file(path), len(columns.samples) == 1
    note = (
        f"there is no header, so it was read as bedtools multicov writes it: starts are 0-based, counts begin in "
        f"column {first + 1}, and samples are named after the file. To name them, add a header: #chrom start end ..."
    )
    return Layout(columns, [stem if alone else f"{stem}.column{i + 1}" for i in columns.samples], [note], MULTICOV)
