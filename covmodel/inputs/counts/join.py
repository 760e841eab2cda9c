"""Inputs side by side, added a group at a time. The driver does this, and so touches no counts."""

import json
from collections import Counter
from dataclasses import replace
from typing import Any

import pyarrow as pa

from covmodel.core.log import get_logger
from covmodel.data.paralog_reads import ParalogReads
from covmodel.data.provenance import Provenance
from covmodel.errors import InputError
from covmodel.inputs.columns import check_sample_names
from covmodel.inputs.counts.groups import Annotations, Group, Heading
from covmodel.inputs.counts.matrix import Matrix
from covmodel.inputs.counts.spool import Spool
from covmodel.inputs.sample_sheet import UNKNOWN_SEX

logger = get_logger(__name__)

_COUNT_ALIKE = "Such counts differ from sample to sample as CNVs do. Count all samples in the same way."


class Join:
    """The inputs that have been read so far.

    Attributes
    ----------
    first
        The first input, whose targets all others must have.
    samples
        All samples in order, each with the words for where it was found.
    stored_sex
        The sex of those samples for which a store declares one.
    formats
        The number of inputs in each format.
    spools
        The counts of each group.
    """

    def __init__(self, first: Matrix, format_name: str) -> None:
        self.first = first
        self.samples: dict[str, str] = {}
        self.stored_sex: dict[str, str] = {}
        self.formats: Counter[str] = Counter()
        self.spools: list[Spool] = []
        self._origins = _Origins(first)
        self._annotations = Annotations()
        self._add_heading(Heading.of(first, format_name))

    @classmethod
    def of(cls, group: Group) -> "Join":
        """Return the join of the first input, which is alone in its group."""
        if isinstance(group.outcome, InputError):
            raise group.outcome
        assert group.first is not None
        join = cls(group.first, group.headings[0].format_name)
        join.spools.append(group.outcome)
        return join

    def add(self, group: Group) -> None:
        """Add the samples of more inputs, or refuse the first that is faulty or does not fit the others."""
        for heading in group.headings:
            self._add_heading(heading)
        if isinstance(group.outcome, InputError):
            raise group.outcome
        self._annotations.add_group(self.first, group.annotations)
        self.spools.append(group.outcome)

    @property
    def targets(self) -> pa.Table:
        """The sorted targets, with the annotations of all inputs."""
        return self._annotations.applied_to(self.first)

    @property
    def provenance(self) -> Provenance:
        """Where all the counts came from."""
        return self._origins.provenance()

    def _add_heading(self, heading: Heading) -> None:
        n_samples = len(heading.samples)
        logger.debug(
            "%s (%s): %d samples x %d targets", heading.name, heading.format_name, n_samples, heading.n_targets
        )
        check_sample_names(heading.samples, heading.header or heading.source_name, self.samples)
        self._origins.add(heading)
        self.formats[heading.format_name] += 1
        if heading.sex is not None:
            for sample, sex in zip(heading.samples, heading.sex, strict=True):
                if sex != UNKNOWN_SEX:
                    self.stored_sex[sample] = sex


class _Origins:
    """Gathers the inputs' checksums and notes, and refuses counts that went by different rules."""

    def __init__(self, first: Matrix) -> None:
        self._first_name = first.source.name
        self._recipe = first.provenance.recipe
        self._checksums: dict[str, str] = {}
        self._inputs_of_note: dict[str, list[str]] = {}
        self._first_input_of_tool: dict[str | None, str] = {}  # under None, the first that names no tool
        self._paralogs: list[ParalogReads] = []

    def add(self, heading: Heading) -> None:
        """Check how one more input was counted, and keep its checksum and notes."""
        provenance = heading.provenance
        self._check_recipe(provenance.recipe, heading.source_name)
        self._check_tool(provenance.counted_by, heading.source_name)
        self._first_input_of_tool.setdefault(provenance.counted_by, heading.source_name)
        self._checksums.update(provenance.checksums)
        for note in provenance.notes:
            self._inputs_of_note.setdefault(note, []).append(heading.name)
        for record in provenance.paralogs:
            self._add_paralogs(record, heading.source_name)

    def provenance(self) -> Provenance:
        """Return the provenance of all inputs. A note that many of them share is given once."""
        notes = []
        for note, names in self._inputs_of_note.items():
            others = f" and {len(names) - 1:,} more" if len(names) > 1 else ""
            notes.append(f"{names[0]}{others}: {note}")
        tool = next(filter(None, self._first_input_of_tool), None)
        if tool and None in self._first_input_of_tool:
            notes.append(
                f"{self._first_input_of_tool[None]} does not say how it was counted, and was joined with counts from "
                f"{tool}. That is right only if it was counted by the same rule."
            )
        return Provenance(
            checksums=self._checksums,
            notes=tuple(notes),
            recipe=self._recipe,
            counted_by=tool,
            paralogs=tuple(self._paralogs),
        )

    def _add_paralogs(self, record: ParalogReads, name: str) -> None:
        known = next((known for known in self._paralogs if known.group.overlaps(record.group)), None)
        if known is None:
            self._paralogs.append(replace(record, sums_by_sample=dict(record.sums_by_sample)))
        elif known.group == record.group:
            known.sums_by_sample.update(record.sums_by_sample)
        else:
            raise InputError(
                f"{name} defines the paralogues {record.group.name} otherwise than an earlier input. "
                "Count all samples with the same --paralogs."
            )

    def _check_recipe(self, recipe: dict[str, Any] | None, name: str) -> None:
        if recipe == self._recipe:
            return
        if self._recipe is None:
            cause = f"{name} records the recipe of `covmodel count`, and {self._first_name} has none"
        elif recipe is None:
            cause = f"{self._first_name} records the recipe of `covmodel count`, and {name} has none"
        else:
            differences = _differences(self._recipe, recipe)
            cause = f"{self._first_name} and {name} were counted by different recipes: {differences}"
        raise InputError(f"{cause}. {_COUNT_ALIKE}")

    def _check_tool(self, tool: str | None, name: str) -> None:
        for other_tool, other_name in self._first_input_of_tool.items():
            if tool and other_tool and tool != other_tool:
                raise InputError(
                    f"{other_name} was counted by {other_tool}, and {name} by {tool}, whose rule differs. "
                    f"{_COUNT_ALIKE}"
                )


def _differences(first: dict[str, Any], second: dict[str, Any]) -> str:
    """Return words such as "padding is 250 and 0" for each setting in which two recipes differ."""
    shown = []
    for key in sorted(first | second):
        if key not in first or key not in second or first[key] != second[key]:
            shown.append(f"{key} is {json.dumps(first.get(key))} and {json.dumps(second.get(key))}")
    return "; ".join(shown)
