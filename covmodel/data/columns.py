"""The columns of each result table, declared once. Writing, reading and docs/outputs.md all follow this file."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from covmodel.io.tsv import read_tsv

TEXT = pa.string()
INTEGER = pa.int64()
NUMBER = pa.float64()
FLAG = pa.bool_()
VARIANTS = "`--variants`"
REVIEWED = "`--reviewed`"
MERGED = "[`merge`](studies.md)"
NEWER = "a result newer than 0.1.0"
LABEL_PREFIX = "label_"  # samples.tsv ends with a column such as `label_barcode` for each technical label


@dataclass(frozen=True)
class Column:
    """One column. `meaning` is Markdown for docs/outputs.md."""

    name: str
    kind: pa.DataType
    meaning: str
    only_with: str | None = None  # what a run needs to have this column, if not every run has it


@dataclass(frozen=True)
class Table:
    """One table of a result."""

    name: str
    columns: tuple[Column, ...]
    text_prefix: str | None = None  # of any further columns, which hold text

    @property
    def file_name(self) -> str:
        """The name of its file in a result folder."""
        return f"{self.name}.tsv"

    def build(self, **values: Any) -> pd.DataFrame:
        """Return a frame of these columns in the declared order. An undeclared or missing column is a bug."""
        names = [column.name for column in self.columns if column.name in values or not column.only_with]
        if differing := set(names) ^ set(values):
            raise TypeError(f"The columns of {self.file_name} are not as declared: {', '.join(sorted(differing))}.")
        return pd.DataFrame({name: values[name] for name in names})

    def in_order(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Return a frame with its declared columns in their order, and then any others."""
        rank = {column.name: number for number, column in enumerate(self.columns)}
        return frame[sorted(frame.columns, key=lambda name: rank.get(name, len(rank)))]

    def arrow_types(self, frame: pd.DataFrame) -> pa.Schema:
        """Return the declared type of each of a frame's columns. Any further column holds text."""
        types = {column.name: column.kind for column in self.columns}
        return pa.schema([(name, types.get(name, TEXT)) for name in frame.columns])

    def read(self, path: Path) -> pd.DataFrame:
        """Read the table with its declared types, so that a sample named 007 or NA stays text."""
        types = {column.name: column.kind for column in self.columns}
        if self.text_prefix:
            with open(path, encoding="utf-8") as file:
                headings = file.readline().split()
            types |= {heading: TEXT for heading in headings if heading.startswith(self.text_prefix)}
        frame = read_tsv(path, types)
        if missing := [column.name for column in self.columns if column.name not in frame and not column.only_with]:
            raise ValueError(f"{self.file_name} lacks the column {missing[0]}")
        return frame


SAMPLE = Column("sample", TEXT, "The sample's name.")
CONTIG = Column("contig", TEXT, "The chromosome, or other contig.")
START = Column("start", INTEGER, "The first base of its first target.")
END = Column("end", INTEGER, "The last base that its targets cover.")
PLOIDY_THERE = Column("ploidy", INTEGER, "The copies that this sample should have there, such as 1 on a man's X.")
RATIO = Column("ratio", NUMBER, "The copy ratio. With a ploidy of 2, one copy gives about 0.5 and three about 1.5.")
N_TARGETS = Column("targets", INTEGER, "How many targets it covers, not counting masked ones.")
CAUTIONS = "`low_mappability` (mappability under 0.9) or `duplicated_in_genome` (over half in segmental duplications)"
FILTERS = (
    "`low_quality` (under 10), `failed_sample`, the reason of a [no-call](#no_callstsv) that holds half of it or more, "
    "[`alleles_disagree`](variants.md#calls), and `follows_NAME` for a [technical label](inputs.md#technical-labels)"
)
GENOTYPE_REASONS = (
    "`failed_sample`, the reason of a [no-call](#no_callstsv), `no_data` (no target that is not masked), "
    "`no_target` (in a merged result, the sample's kit has none there), "
    "or `low_quality` (under 10)"
)

CALLS = Table(
    "calls",
    (
        SAMPLE,
        CONTIG,
        START,
        END,
        Column("type", TEXT, "`DEL` if `cn` is below `ploidy`, and `DUP` if it is above."),
        Column("cn", INTEGER, "The copy number, from 0 to 5. 5 means five or more."),
        Column("quality", NUMBER, "How sure it is that there is a CNV at any of these targets. It has no cap."),
        N_TARGETS,
        Column("filter", TEXT, f"`PASS`, or the reasons joined by `;`: {FILTERS}."),
        PLOIDY_THERE,
        RATIO,
        Column("fraction", NUMBER, "1, or the [mosaic fraction](interpreting.md#aneuploidies-and-mosaics)."),
        Column("cn_quality", NUMBER, "How sure it is that there is a CNV, and that `cn` is right. Empty for mosaics."),
        Column("start_quality", NUMBER, "How sure it is that it starts here. Empty for whole chromosomes."),
        Column("end_quality", NUMBER, "How sure it is that it ends here. Empty for whole chromosomes."),
        Column("genes", TEXT, "Its genes, from the annotation or else from the targets' names."),
        Column("site", TEXT, "Its site in `sites.tsv`. A filtered call may have none."),
        Column("frequency", NUMBER, "The share of the samples that carry a CNV at that site, or 0 without a site."),
        Column(
            "caution",
            TEXT,
            f"{CAUTIONS}, if any of its targets has it. In a merged result also `differs_by_batch`, if its site does.",
        ),
        Column("transcripts", TEXT, "The transcript of each of `genes`.", only_with="an annotation"),
        Column(
            "exons",
            TEXT,
            "The exons that it covers in each, such as `2-4`, or else `other_transcript` or `intron`.",
            "an annotation",
        ),
        Column("inheritance", TEXT, "[Which parent carries it](patients.md#families), if any.", "a pedigree"),
        Column("inheritance_quality", NUMBER, "How sure that is. It is never above `quality` or 99.", "a pedigree"),
        Column("inheritance_note", TEXT, "[What is doubtful or unusual about it](patients.md#families).", "a pedigree"),
        Column(
            "parent_of_origin",
            TEXT,
            "`maternal` or `paternal`: whose copy a de novo deletion has taken, if the variants show it.",
            f"a pedigree and {VARIANTS}",
        ),
        Column("allele_support", NUMBER, "[What its small variants add](variants.md#calls) to `quality`.", VARIANTS),
        Column("het_sites", NUMBER, "How many heterozygous variants lie on its targets.", VARIANTS),
        Column("consequence", TEXT, "[Which part of each gene](review.md#consequence) it takes in.", "an annotation"),
        Column("frame", TEXT, "`in` or `out` of the reading frame in each gene, where that is known.", "an annotation"),
        Column("dosage_genes", TEXT, "The [dosage-sensitive genes](review.md#lists) that it harms.", "`--dosage`"),
        Column("known_region", TEXT, "The dosage-sensitive regions that it takes in.", "`--dosage`"),
        Column("population_frequency", NUMBER, "That of the commonest such CNV in the lists, or 0.", "`--population`"),
        Column("priority", TEXT, "`high`, `medium` or `low`: [an order for review](review.md#priority).", NEWER),
        Column("priority_reasons", TEXT, "Why, in words.", NEWER),
        Column("rank", INTEGER, "Its place in that order among its sample's calls, from 1.", NEWER),
        Column(
            "verdict",
            TEXT,
            "`real`, `artefact` or `to_confirm`, as [a reviewer](review.md#verdicts) marked it.",
            REVIEWED,
        ),
        Column("verdict_note", TEXT, "That reviewer's note.", REVIEWED),
        Column("reviewer", TEXT, "That reviewer's name.", REVIEWED),
        Column(
            "earlier_verdicts", TEXT, "The verdicts on other calls of the same CNV, such as `2 artefact`.", REVIEWED
        ),
    ),
)

SAMPLES = Table(
    "samples",
    (
        SAMPLE,
        Column("sex", TEXT, "The [karyotype](interpreting.md#sex), such as `XX`, `XY`, `XXY` or `X0`, or `unknown`."),
        Column("depth", NUMBER, "The sample's count at a typical target with two copies."),
        Column("noise", NUMBER, "The scatter of its log copy ratios, as a robust standard deviation."),
        Column("status", TEXT, "`PASS`, or [what is unusual about it](interpreting.md#samples)."),
        Column("failed", FLAG, "Whether it failed, so that none of its calls can be PASS."),
        Column("declared_sex", TEXT, "Its sex as `--samples` gave it."),
        Column(
            "same_as", TEXT, "An earlier sample with exactly the same counts, or of the same person by its variants."
        ),
        Column("calls", INTEGER, "How many PASS calls it has."),
        Column("learned", FLAG, "Whether the model had been trained on this sample before.", "a saved model"),
        Column("callable", NUMBER, "The share of its targets that are not [blind spots](interpreting.md#blind-spots)."),
        Column("variants", INTEGER, "How many single-base variants of it were read.", VARIANTS),
        Column(
            "contamination",
            NUMBER,
            "The share of its reads that are [another person's](variants.md#samples).",
            VARIANTS,
        ),
        Column("father", TEXT, "Its father, as the pedigree names him.", "a pedigree"),
        Column("mother", TEXT, "Its mother.", "a pedigree"),
        Column("family_note", TEXT, "[What is doubtful in its family](patients.md#families).", "a pedigree"),
        Column("batch", TEXT, "The result that it was called in, by the name of its folder.", MERGED),
        Column("kit", INTEGER, "A number for that batch's set of targets.", MERGED),
    ),
    text_prefix=LABEL_PREFIX,
)

TARGETS = Table(
    "targets",
    (
        CONTIG,
        Column("start", INTEGER, "The target's first base."),
        Column("end", INTEGER, "Its last base."),
        Column("name", TEXT, "Its name, if it has one."),
        Column("status", TEXT, "`PASS`, or [what is wrong with it](interpreting.md#targets)."),
        Column("depth", NUMBER, "Its mean count."),
        Column("noise", NUMBER, "The standard deviation of its copy ratio, beyond counting noise."),
        Column("callable", NUMBER, "The share of samples in which it is not a blind spot. Failed ones do not count."),
        Column("caution", TEXT, f"{CAUTIONS}."),
    ),
)

SITES = Table(
    "sites",
    (
        Column("site", TEXT, "The site's name: its type and its place, such as `DEL_17_41196312_41277500`."),
        CONTIG,
        START,
        END,
        Column("type", TEXT, "`DEL` or `DUP`."),
        N_TARGETS,
        Column("genes", TEXT, "As in `calls.tsv`."),
        Column("carriers", INTEGER, "How many people have a PASS call at the site. Two samples of one count once."),
        Column("callable", INTEGER, "How many people are carriers, or else have a genotype there."),
        Column("frequency", NUMBER, "`carriers` / `callable`. With a saved model, see [call](models.md#call)."),
        Column(
            "batch_p", NUMBER, "The p-value of the test that [its batches agree](studies.md#quality-control).", MERGED
        ),
        Column("hwe_p", NUMBER, "That of Hardy-Weinberg equilibrium, for a deletion on an autosome.", MERGED),
        Column("flag", TEXT, "`differs_by_batch` or `not_in_hwe` if those are under 0.0001, joined by `;`.", MERGED),
    ),
)

GENOTYPES = Table(
    "genotypes",
    (
        Column("site", TEXT, "The site's name.", only_with="sites, and not with intervals of your own"),
        CONTIG,
        Column("start", INTEGER, "The first base of the site or interval."),
        Column("end", INTEGER, "Its last base."),
        SAMPLE,
        Column("cn", INTEGER, "The likeliest copy number. It is empty where the counts cannot tell."),
        PLOIDY_THERE,
        Column("quality", NUMBER, "How sure it is that `cn` is right, up to 999."),
        RATIO,
        N_TARGETS,
        Column("reason", TEXT, f"Why `cn` is empty: {GENOTYPE_REASONS}."),
    ),
)

NO_CALLS = Table(
    "no_calls",
    (
        Column("sample", TEXT, "The sample that cannot be called here. It is empty if no sample can."),
        CONTIG,
        START,
        END,
        Column("targets", INTEGER, "How many targets it covers."),
        Column("genes", TEXT, "As in `calls.tsv`."),
        Column("reason", TEXT, "[Why the counts cannot tell](interpreting.md#no-calls)."),
    ),
)

UNTARGETED = Table(
    "untargeted",
    (
        Column("kit", INTEGER, "The kit, as `samples.tsv` numbers it."),
        CONTIG,
        Column("start", INTEGER, "The first base of a stretch of other kits' targets that it lacks."),
        Column("end", INTEGER, "The last base of that stretch."),
        Column("targets", INTEGER, "How many targets the other kits have there."),
        Column("genes", TEXT, "As in `calls.tsv`."),
    ),
)

BLIND_SPOTS = Table(
    "blind_spots",
    (
        SAMPLE,
        Column("gene", TEXT, "The gene, from the targets' names. Targets without a name are grouped by 100 kb."),
        CONTIG,
        Column("start", INTEGER, "The first base of the gene's first blind spot."),
        Column("end", INTEGER, "The last base of its last blind spot."),
        Column("blind_targets", INTEGER, "How many of the gene's targets are blind spots."),
        Column("targets", INTEGER, "How many targets the gene has."),
    ),
)

PLOIDY = Table(
    "ploidy",
    (
        SAMPLE,
        CONTIG,
        Column("ploidy", INTEGER, "The whole number of copies that the sample is called against there."),
        Column("copies", NUMBER, "The mean number of copies that was measured."),
    ),
)

# The columns factor1, factor2 and so on follow, one for each factor of the model.
FACTORS = Table("factors", (SAMPLE,))

EXONS = Table(
    "exons",
    (
        Column("gene", TEXT, "The gene."),
        Column("transcript", TEXT, "One of its transcripts."),
        CONTIG,
        Column("strand", TEXT, "`+` or `-`."),
        Column("exon", INTEGER, "The exon's number, counted along the strand."),
        Column("start", INTEGER, "Its first base."),
        Column("end", INTEGER, "Its last base."),
        Column("coding", FLAG, "Whether any of it codes for protein."),
        Column(
            "kind",
            TEXT,
            "`main` for the transcript that its exons are numbered on, `plus_clinical` for MANE Plus Clinical, or "
            "`other`. Of the last two kinds, only exons that add to the main one are listed.",
            only_with=NEWER,
        ),
        Column("coding_start", INTEGER, "Its first coding base, or 0 if it has none.", NEWER),
        Column("coding_end", INTEGER, "Its last coding base, or 0.", NEWER),
    ),
)

PARALOGS = Table(
    "paralogs",
    (
        SAMPLE,
        Column("gene", TEXT, "A gene that has a near-identical one."),
        Column("cn", INTEGER, "Its copies: for SMN1 and SMN2 those of exon 7, and else those of most of it."),
        Column("quality", NUMBER, "How sure it is that `cn` is right, up to 99."),
        PLOIDY_THERE,
        Column("copies", NUMBER, "The copies that were measured."),
        Column("group", TEXT, "The group of genes that it was typed with."),
        CONTIG,
        Column("start", INTEGER, "The first base of what was typed."),
        Column("end", INTEGER, "Its last base."),
        Column("told_by", TEXT, "What told the genes apart: the reads' `bases`, or only their `alignment`."),
        Column("reason", TEXT, "[Why `cn` is empty](paralogs.md#no-calls)."),
        Column("note", TEXT, "[How some of its exons differ from the rest](paralogs.md#parts-of-a-gene)."),
    ),
)

HOMOZYGOSITY = Table(
    "homozygosity",
    (
        SAMPLE,
        CONTIG,
        Column("start", INTEGER, "The first variant of the stretch."),
        Column("end", INTEGER, "Its last variant."),
        Column("kind", TEXT, "`ROH`, or `UPD_maternal` or `UPD_paternal` if both copies come from that parent."),
        Column("sites", INTEGER, "How many variants it rests on."),
        Column("note", TEXT, "`may_be_deletion` if no depth was measured there. One copy would look the same."),
    ),
)

ALIASES = Table(
    "aliases",
    (
        Column("name", TEXT, "A symbol that neither the annotation nor a target has."),
        Column("gene", TEXT, "A gene that it may stand for."),
    ),
)

ALL_TABLES = (
    CALLS,
    SAMPLES,
    TARGETS,
    SITES,
    GENOTYPES,
    NO_CALLS,
    UNTARGETED,
    BLIND_SPOTS,
    PARALOGS,
    HOMOZYGOSITY,
    PLOIDY,
    FACTORS,
    EXONS,
    ALIASES,
)
