"""Tell the user why a file gave few counts."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from covmodel.core.display import listed

MIN_NAMED_SHARE = 0.1  # by judgement: a filter that takes fewer of the reads is not why most are gone


class Losses(NamedTuple):
    """What became of a file's reads, without their secondary alignments. A read is lost to one filter at most."""

    n_mapped: int  # anywhere in those parts of the file that were read
    n_on_targets: int  # of those that are well formed
    n_duplicates: int  # of those on targets
    n_poorly_mapped: int  # of the rest

    def cause(self, min_mapq: int) -> str | None:
        """Return words for why most of the reads do not count, or None if they do."""
        if not self.n_mapped:
            return "no read is mapped. Check the alignment"
        if not self.n_on_targets:
            return "no read lies on a target. Check that the targets are of this kit and genome build"
        if 2 * (self.n_duplicates + self.n_poorly_mapped) <= self.n_on_targets:
            return None
        lost_by_filter = {
            "are marked as duplicates (only --assay amplicon counts those)": self.n_duplicates,
            f"have a mapping quality under {min_mapq} (--min-mapq sets that)": self.n_poorly_mapped,
        }
        filters = [words for words, n_lost in lost_by_filter.items() if n_lost >= MIN_NAMED_SHARE * self.n_on_targets]
        return f"most reads on the targets were not counted, because they {' or '.join(filters)}"


def loss_notes(losses_by_file: Mapping[Path, Losses], min_mapq: int) -> list[str]:
    """Return a note for each cause for which some files lost most of their reads."""
    files_by_cause = defaultdict(list)
    for path, losses in losses_by_file.items():
        if cause := losses.cause(min_mapq):
            files_by_cause[cause].append(str(path))
    return [f"{listed(files)}: {cause}." for cause, files in files_by_cause.items()]
