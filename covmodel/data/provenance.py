"""Where a cohort's counts came from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from covmodel.data.paralog_reads import ParalogReads


@dataclass(frozen=True)
class Provenance:
    """Where counts came from. A store records these fields by name and in this order."""

    checksums: dict[str, str] = field(default_factory=dict)  # the SHA-256 of each input, by path
    notes: tuple[str, ...] = ()  # what the user should know about how the input was read
    recipe: dict[str, Any] | None = None  # as `covmodel count` recorded it
    counted_by: str | None = None  # another tool, where the format tells
    contig_lengths: dict[str, int] = field(default_factory=dict)  # as the reads' header gave them, by canonical name
    paralogs: tuple[ParalogReads, ...] = ()

    def extended(self, *, checksums: Mapping[str, str] | None = None, notes: Sequence[str] = ()) -> Self:
        """Return a copy with more checksums and notes."""
        all_checksums = dict(self.checksums)
        all_checksums.update(checksums or {})
        return replace(self, checksums=all_checksums, notes=(*self.notes, *notes))
