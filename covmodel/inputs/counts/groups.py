"""What one task does with a group of inputs: read them, check their targets, and put their counts into one spool.

It returns nothing of the size of the targets for each input, since the driver would have to take in all that.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from covmodel.blocks.runner import Runner
from covmodel.data.provenance import Provenance
from covmodel.errors import InputError
from covmodel.inputs.counts.contigs import settle_contigs
from covmodel.inputs.counts.formats import read_counts
from covmodel.inputs.counts.matrix import Matrix, ReadJob
from covmodel.inputs.counts.ordering import in_genome_order, merged
from covmodel.inputs.counts.paralog_reads import with_paralog_reads
from covmodel.inputs.counts.spool import Spool
from covmodel.inputs.matching import fill_in, require_same_targets
from covmodel.inputs.targets import annotation_of, with_column
from covmodel.inputs.values import Values
from covmodel.io.named_path import NamedPath

FILLED_ROLES = ("name", "gc", "mappability")  # of each, the first input that knows it gives it


@dataclass(frozen=True)
class Heading:
    """What an input tells besides its targets and counts. `Matrix` describes the fields."""

    name: str
    source_name: str
    header: str | None
    format_name: str
    n_targets: int
    samples: list[str]
    sex: list[str] | None
    provenance: Provenance

    @classmethod
    def of(cls, matrix: Matrix, format_name: str) -> "Heading":
        """Return the heading of an input that has been read."""
        return cls(
            name=matrix.name,
            source_name=matrix.source.name,
            header=matrix.header,
            format_name=format_name,
            n_targets=len(matrix.targets),
            samples=matrix.samples,
            sex=matrix.sex,
            provenance=matrix.provenance,
        )


class Annotations:
    """What later inputs add to the annotations of the first input's targets.

    Attributes
    ----------
    filled
        The columns in which they have filled gaps.
    duplicated_2t
        The weighted sum of their `duplicated`, and the weight. Each input's is a mean over its own samples.
    """

    def __init__(self) -> None:
        self.filled: dict[str, Values] = {}
        self.duplicated_2t: np.ndarray | None = None

    def add_input(self, first: Matrix, matrix: Matrix) -> None:
        """Take the annotations of one more input."""
        given = matrix.targets.column_names
        self._fill(first, {role: matrix.targets[role] for role in FILLED_ROLES if role in given})
        if "duplicated" in given:
            self._add_duplicated(_weigh_duplicated(matrix))

    def add_group(self, first: Matrix, later: "Annotations") -> None:
        """Take those that a later group of inputs has gathered."""
        self._fill(first, later.filled)
        if later.duplicated_2t is not None:
            self._add_duplicated(later.duplicated_2t)

    def applied_to(self, first: Matrix) -> pa.Table:
        """Return the first input's targets with all annotations."""
        targets = first.targets
        for role, values in self.filled.items():
            targets = with_column(targets, role, values)
        if self.duplicated_2t is None:
            return targets
        sum_t, weight_t = _weigh_duplicated(first) + self.duplicated_2t
        with np.errstate(invalid="ignore"):  # 0 / 0 is NaN, which means unknown
            return with_column(targets, "duplicated", sum_t / weight_t)

    def _fill(self, first: Matrix, columns: Mapping[str, Values]) -> None:
        for role, values in columns.items():
            known = self.filled[role] if role in self.filled else annotation_of(first.targets, role)
            filled = fill_in(known, values)
            if filled is not known:
                self.filled[role] = filled

    def _add_duplicated(self, terms_2t: np.ndarray) -> None:
        self.duplicated_2t = terms_2t if self.duplicated_2t is None else self.duplicated_2t + terms_2t


def _weigh_duplicated(matrix: Matrix) -> np.ndarray:
    """Return an input's terms of the sum and of the weight. Its weight is its number of samples, or 0 where unknown."""
    duplicated_t = annotation_of(matrix.targets, "duplicated").to_numpy()
    is_known_t = ~np.isnan(duplicated_t)
    return np.stack([np.nan_to_num(duplicated_t), is_known_t]) * len(matrix.samples)


@dataclass(frozen=True)
class Group:
    """Some consecutive inputs that have been read."""

    headings: list[Heading]
    annotations: Annotations
    # Their counts in genome order, or else the fault that ended the reading. The headings before that may hold an
    # earlier one, which only the driver can see.
    outcome: Spool | InputError
    first: Matrix | None = None  # the cohort's first input, if it is in this group


def read_group(paths: Sequence[NamedPath], first: Matrix | None, job: ReadJob) -> Group:
    """Read inputs that must have the targets of `first`. Without that, they start with the cohort's first."""
    return gather_group(_read_each(paths, job), first, job)


def _read_each(paths: Sequence[NamedPath], job: ReadJob) -> Iterator[tuple[Matrix, str]]:
    for index, path in enumerate(paths):
        matrix, format_name = read_counts(path, job.part(index, len(paths)))
        yield with_paralog_reads(settle_contigs(matrix)), format_name


def gather_group(inputs: Iterable[tuple[Matrix, str]], first: Matrix | None, job: ReadJob) -> Group:
    """Return the group of some matrices, each of which comes with the name of its format."""
    runner = job.runner or Runner(threads=job.threads)
    own_first = None
    headings = []
    annotations = Annotations()
    spools = []
    try:
        for matrix, format_name in inputs:
            headings.append(Heading.of(matrix, format_name))
            if first is None:
                first = matrix
                own_first = matrix
            else:
                require_same_targets(matrix.targets, matrix.source, first.targets, first.source)
                annotations.add_input(first, matrix)
            spools.append(in_genome_order(matrix, job.folder, runner))
    except InputError as fault:
        return Group(headings=headings, annotations=annotations, outcome=fault, first=own_first)
    spool = spools[0] if len(spools) == 1 else merged(spools, runner)[0]
    return Group(headings=headings, annotations=annotations, outcome=spool, first=own_first)
