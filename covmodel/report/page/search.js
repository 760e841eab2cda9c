// What a reader types to find samples, genes and regions.

const REGION = /^(.+):(\d[\d,]*)(?:[-–](\d[\d,]*))?$/;
const bareContig = (name) => name.toUpperCase().replace(/^CHR/, "").replace(/^M$/, "MT");
const namesIn = (text) => genesIn(text.toUpperCase());
const allGenes = range(genes.names.length),
  geneKeys = genes.names.map(namesIn),
  knownGenes = new Set(geneKeys.flat());
// As in target_names.py, a gene that is asked for must be whole fields of one that a target names.
const FIELD_BORDER = new RegExp(content.field_border, "g");
const fields = (name) => `_${name.replace(FIELD_BORDER, "_")}_`;
const { annotated, aliases } = content,
  annotatedKeys = annotated.gene.map((name) => name.toUpperCase());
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

/** The genes of the targets that lie in a region, and a test for the calls there. */
function within(contig, low, high) {
  const wanted = bareContig(contig);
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
    genes: allGenes.filter((gene) => matches(genes, gene) && hasTarget(gene)),
    holds: (call) => matches(calls, call),
  };
}

/** The genes of the targets whose names pass a test, and a test for the calls that list one. */
const named = (test) => ({
  genes: allGenes.filter((gene) => geneKeys[gene].some(test)),
  holds: (call) => calls.unlisted[call] || (callKeys[call] ??= namesIn(calls.genes[call])).some(test),
});

/** A gene, by the targets' names and by the annotation. It has every call that reaches over any of its bases. */
function findGene(name) {
  const byName = named((other) => fields(other).includes(fields(name)));
  const places = range(annotatedKeys.length)
    .filter((i) => annotatedKeys[i] === name)
    .map((i) => within(annotated.contig[i], annotated.start[i], annotated.end[i]));
  const reaches = (call, gene) =>
    calls.contig[call] === genes.contig[gene] &&
    calls.start[call] <= genes.end[gene] &&
    calls.end[call] >= genes.start[gene];
  return {
    unknown: !byName.genes.length && !places.length,
    genes: genesOf([byName, ...places]),
    holds: (call) =>
      [byName, ...places].some((found) => found.holds(call)) || byName.genes.some((gene) => reaches(call, gene)),
  };
}

/** A region, a gene, a contig, or else the start of some genes' names. */
function parseTerm(text) {
  const name = text.toUpperCase(),
    [, contig, start, end = start] = REGION.exec(text) ?? [];
  if (knownGenes.has(name)) return { text, ...findGene(name) };
  if (contig) return { text, ...within(contig, ...[start, end].map((digits) => Number(digits.replaceAll(",", "")))) };
  if (knownContigs.has(bareContig(text))) return { text, ...within(text, 0, Infinity) };
  const gene = findGene(name);
  if (!gene.unknown) return { text, ...gene };
  const meant = range(aliases?.name.length ?? 0).filter((i) => aliases.name[i] === name);
  if (meant.length === 1) return { text, meant: aliases.gene[meant[0]], ...findGene(aliases.gene[meant[0]].toUpperCase()) };
  return { text, unknown: true, ...named((other) => other.startsWith(name)) };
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
  const absent = terms.filter((term) => !term.unknown && !term.genes.length),
    unknown = terms.filter((term) => term.unknown && !term.genes.length),
    partial = terms.filter((term) => term.unknown && term.genes.length);
  const texts = (some) => some.map((term) => term.text).join(", ");
  return [
    absent.length > 0 &&
      notice(
        "bad",
        html("strong", {}, `Not among the targets: ${texts(absent)}.`),
        " The run says nothing about that.",
      ),
    unknown.length > 0 &&
      notice(
        "bad",
        html("strong", {}, `Name not found: ${texts(unknown)}.`),
        " It may be misspelt, have another name here, or not be targeted. Search for its region.",
      ),
    terms.filter((term) => term.meant).map((term) => notice("plain", `${term.text} is ${term.meant} here.`)),
    partial.length > 0 && notice("", `No gene is named ${texts(partial)}. Genes that begin so are shown.`),
  ];
}
