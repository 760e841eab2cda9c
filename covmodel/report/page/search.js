// What a reader types to find samples, genes and regions.

const REGION = /^(.+):(\d[\d,]*)(?:[-–](\d[\d,]*))?$/;
const bareContig = (name) => name.toUpperCase().replace(/^CHR/, "").replace(/^M$/, "MT");
const namesIn = (text) => genesIn(text.toUpperCase());
const allGenes = range(genes.names.length),
  geneKeys = genes.names.map(namesIn),
  knownGenes = new Set(geneKeys.flat());
// Vendors' names, such as ref|BRCA1 and BRCA1_exon2a, hold the gene as one field.
const fields = (name) => `_${name.replace(/[:|]/g, "_")}_`;
const callKeys = new Array(allCalls.length); // filled by the first search
const knownContigs = new Set([...new Set(genes.contig), ...new Set(calls.contig)].map(bareContig));

/** A whole name finds that sample alone, so that S1 does not bring S10. Other text finds the names that hold it. */
function findSamples(text) {
  const wanted = text.trim().toLowerCase();
  const tests = [
    (name) => name === text,
    (name) => name.toLowerCase() === wanted,
    (name) => name.toLowerCase().includes(wanted),
  ];
  return tests.map((test) => allSamples.filter((s) => test(samples.sample[s]))).find((found) => found.length) ?? [];
}

/** A region, a gene, a contig, or else the start of some genes' names. */
function parseTerm(text) {
  const name = text.toUpperCase(),
    [, contig, start, end = start] = REGION.exec(text) ?? [];
  const within = (wanted, low, high) => {
    const touches = (from, to) => from <= high && to >= low;
    const matches = (table, i) => touches(table.start[i], table.end[i]) && bareContig(table.contig[i]) === wanted;
    const isInside = (gene) => genes.start[gene] >= low && genes.end[gene] <= high;
    const hasTarget = (gene) =>
      targets.rows ||
      isInside(gene) ||
      rowsOf(gene)
        .map(targetAt)
        .some((target) => touches(target.start, target.end));
    return {
      text,
      genes: allGenes.filter((gene) => matches(genes, gene) && hasTarget(gene)),
      holds: (call) => matches(calls, call),
    };
  };
  const named = (test, partial) => ({
    text,
    partial,
    genes: allGenes.filter((gene) => geneKeys[gene].some(test)),
    holds: (call) => calls.unlisted[call] || (callKeys[call] ??= namesIn(calls.genes[call])).some(test),
  });
  const isField = (other) => other.includes(name) && fields(other).includes(fields(name));
  if (knownGenes.has(name)) return named(isField, false);
  if (contig) return within(bareContig(contig), ...[start, end].map((digits) => Number(digits.replaceAll(",", ""))));
  if (knownContigs.has(bareContig(text))) return within(bareContig(text), 0, Infinity);
  const term = named(isField, false);
  return term.genes.length ? term : named((other) => other.startsWith(name), true);
}

/** The terms of a list. A name may itself hold spaces, and a region commas. */
function parsePlaces(text) {
  const parts = knownGenes.has(text.trim().toUpperCase()) ? [text.trim()] : text.split(/[\s;]+|,(?!\d{3}(?!\w))/);
  return parts.filter(Boolean).map(parseTerm);
}

/** So that a gene which was never sequenced is not taken for a normal one. */
function searchCaveats(terms) {
  if (!genes.all)
    return terms.length > 0 && notice("", "This page cannot check that these were targeted. See targets.tsv.");
  const absent = terms.filter((term) => !term.genes.length),
    partial = terms.filter((term) => term.partial && term.genes.length);
  const texts = (some) => some.map((term) => term.text).join(", ");
  return [
    absent.length > 0 &&
      notice(
        "bad",
        html("strong", {}, `Not among the targets: ${texts(absent)}.`),
        " The run says nothing about that.",
      ),
    partial.length > 0 && notice("", `No gene is named ${texts(partial)}. Genes that begin so are shown.`),
  ];
}
