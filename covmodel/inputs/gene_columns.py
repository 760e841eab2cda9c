"""Targets whose gene stands in another column than their name, as in the BEDs of Ion and ClinCNV.

The gene is put before the name, as in `gene=BRCA1;AMPL123`, so that one text holds all that is known of a target.
"""

import re
from collections import defaultdict
from collections.abc import Sequence

import pyarrow as pa

from covmodel.genome.target_names import holds, mentions
from covmodel.inputs.values import Values, as_text

# All are by judgement.
MAX_TESTED_ROWS = 2000
MIN_GENE_SHARE = 0.5  # of a column's filled cells, since vendors fill gaps with accessions
MIN_ONE_CONTIG_SHARE = 0.9  # of a column's genes; a word such as `Coding` recurs on every contig

# A run of five digits makes an identifier, but in two families of genes.
_SYMBOL = re.compile(r"LOC\d+|LINC\d+|(?!.*\d{5}|CDS$|GRCh)[A-Z][-.@\w]+")
_NO_TEXT = ("", ".", "-")


def find_gene_column(contigs: Values, columns: Sequence[Values]) -> int | None:
    """Return the position of the first column that holds genes, or None if none does.

    A column with another text in each row may hold mere identifiers, and so is taken last.
    """
    tested_contigs = contigs[:MAX_TESTED_ROWS].to_pylist()
    last_resort = None
    for position, column in enumerate(columns):
        cells = as_text(column[:MAX_TESTED_ROWS]).to_pylist()
        contigs_of_gene = _genes_in_column(tested_contigs, cells)
        if any(len(contigs) > 1 for contigs in contigs_of_gene.values()):
            return position
        if contigs_of_gene and last_resort is None:
            last_resort = position
    return last_resort


def _genes_in_column(contigs: list[str], cells: list[str]) -> dict[str, list[str]]:
    """Return the contig of each row of each gene, or nothing if the cells are not mostly genes."""
    contigs_of_gene = defaultdict(list)
    for contig, cell in zip(contigs, cells, strict=True):
        symbols = [mention.gene for mention in mentions(cell) if _SYMBOL.fullmatch(mention.gene)]
        if symbols:
            contigs_of_gene[symbols[0]].append(contig)
    n_filled = sum(cell not in _NO_TEXT for cell in cells)
    n_with_gene = sum(map(len, contigs_of_gene.values()))
    n_on_one_contig = sum(len(set(own)) == 1 for own in contigs_of_gene.values())
    if n_with_gene < MIN_GENE_SHARE * n_filled or n_on_one_contig < MIN_ONE_CONTIG_SHARE * len(contigs_of_gene):
        return {}
    return contigs_of_gene


def with_genes(names: Values, genes: Values) -> pa.Array:
    """Return the names, each with the genes of its row that it does not mention."""
    pairs = zip(as_text(names).to_pylist(), as_text(genes).to_pylist(), strict=True)
    return pa.array([_with_genes(name, cell) for name, cell in pairs], pa.string())


def _with_genes(name: str, cell: str) -> str:
    genes = list(dict.fromkeys(mention.gene for mention in mentions(cell)))
    if not genes:
        return name
    own = mentions(name)
    if all(any(holds(mention.gene, gene) for mention in own) for gene in genes):
        return name
    if name in _NO_TEXT:
        return ",".join(genes)
    return f"gene={'&'.join(genes)};{name}"
