// A sample's blind spots, gene by gene.

const MAX_STRIP_TARGETS = 120,
  MAX_NAMED_TARGETS = 8;
const blindView = { sample: 0 };

/** How many of a gene's targets are blind. Where only genes are known, 1 stands for any. */
function blindCount(sample, gene) {
  if (blind.by === "gene") return Number(isBlind(sample, gene));
  let count = 0;
  for (let row = genes.first[gene]; row < genes.stop[gene]; row++) count += isBlind(sample, row);
  return count;
}

function blindVerdict(gene) {
  const { sample } = blindView,
    count = blindCount(sample, gene),
    size = genes.stop[gene] - genes.first[gene];
  if (samples.failed[sample]) return html("span", { class: "bad-text" }, "All blind: the sample failed");
  if (!count) return hasCopy(sample, gene) ? `None of ${whole(size)}` : "No copy in this sample";
  return html(
    "strong",
    { class: "warn-text" },
    `${blind.by === "gene" && size > 1 ? "One or more" : whole(count)} of ${whole(size)}`,
  );
}

function blindTargets(gene) {
  const rows = rowsOf(gene),
    isHidden = (row) => isBlind(blindView.sample, row);
  if (!hasCopy(blindView.sample, gene) && !rows.some(isHidden)) return "";
  const place = (target) => locus(genes.contig[gene], target.start, target.end),
    slot = Math.min(11, 480 / rows.length);
  const names = rows
    .filter(isHidden)
    .map(targetAt)
    .map((target) => (target.name === genes.names[gene] ? place(target) : target.name));
  const strip =
    rows.length <= MAX_STRIP_TARGETS &&
    svg(
      "svg",
      { width: slot * rows.length + 1, height: 13, "aria-hidden": true },
      rows.map((row, i) =>
        furnish(box(i * slot + 0.5, 0.5, slot - 2, 11, isHidden(row) ? "exon blind" : "exon"), {}, [
          svg("title", {}, `${targetAt(row).name} ${place(targetAt(row))}`),
        ]),
      ),
    );
  const list =
    names.length > MAX_NAMED_TARGETS
      ? html(
          "details",
          {},
          html("summary", {}, shortList(names, MAX_NAMED_TARGETS / 2)),
          names.slice(MAX_NAMED_TARGETS / 2).join(", "),
        )
      : names.join(", ");
  return [strip, html("div", { class: "quiet" }, list)];
}

const blindTable =
  blind &&
  new Table("blind-table", {
    noun: "gene",
    columns: [
      { title: "Gene", cell: (g) => geneName(g) || "Unnamed", key: (g) => genes.names[g], kind: "wrap" },
      { title: "Blind targets", cell: blindVerdict, key: (g) => -blindCount(blindView.sample, g) },
      blind.by === "target" && { title: "Which (hollow is blind)", cell: blindTargets, kind: "wrap wide" },
      { title: "Position", cell: (g) => locus(genes.contig[g], genes.start[g], genes.end[g]), key: (g) => g },
    ].filter(Boolean),
  });

const genesOf = (terms) => [...new Set(terms.flatMap((term) => term.genes))];

function showBlindSpots() {
  byId("blind-search").disabled = !blind;
  if (!blind)
    return fill(
      "blind-caveats",
      notice("", "This run is too large for the page to hold them. `covmodel blind-spots` lists them."),
    );
  const terms = parsePlaces(byId("blind-search").value);
  fill("blind-caveats", searchCaveats(terms));
  blindTable.show(terms.length ? genesOf(terms) : allGenes.filter((g) => blindCount(blindView.sample, g)));
}
