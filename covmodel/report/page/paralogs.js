// The copies of genes that have a near-identical one, such as SMN1.

const { paralogs } = content;
const allParalogs = range(paralogs?.gene.length ?? 0);

function paralogCopies(row) {
  const copies = paralogs.cn[row];
  if (Number.isNaN(copies)) return html("span", { class: "warn-text" }, "Not known");
  const kind = copies < paralogs.ploidy[row] ? "type DEL" : copies > paralogs.ploidy[row] ? "type DUP" : "";
  return html("span", { class: kind }, copies === TOP_COPIES ? "≥5" : String(copies));
}

const paralogRemarks = (row) =>
  `${paralogs.reason[row]};${paralogs.note[row]}`
    .split(";")
    .filter(Boolean)
    .map((code) => paralogs.descriptions[code])
    .join(" ");

const paralogFacts = (sample) =>
  allParalogs
    .filter((row) => paralogs.sample[row] === sample)
    .map((row) => [`Copies of ${paralogs.gene[row]}`, paralogCopies(row)]);

function showParalogs() {
  byId("paralogs").hidden = !paralogs;
  if (!paralogs) return;
  byId("silent-carrier").hidden = !paralogs.gene.includes("SMN1");
  const nameOf = (row) => samples.sample[paralogs.sample[row]];
  const table = new Table("paralog-table", {
    noun: "result",
    sortBy: "Copies",
    open: (row) => openSample(paralogs.sample[row], paralogs.gene[row]),
    columns: [
      { title: "Sample", cell: nameOf, key: nameOf },
      { title: "Gene", cell: (row) => paralogs.gene[row], key: (row) => paralogs.gene[row] },
      { ...numbers("Copies", paralogs.cn, whole), cell: paralogCopies, key: (row) => (paralogs.cn[row] >= 0 ? paralogs.cn[row] : 1.5) },
      numbers("Quality", paralogs.quality, phred),
      numbers("Measured", paralogs.copies, (copies) => fixed(copies, 2), "The copies that the reads show, unrounded"),
      { title: "Remarks", cell: paralogRemarks, kind: "wrap wide" },
    ],
  });
  const search = () => {
    const text = byId("paralog-search").value,
      isChosen = new Set(findSamples(text)),
      ofGene = allParalogs.filter((row) => paralogs.gene[row].toUpperCase() === text.trim().toUpperCase());
    table.show(ofGene.length ? ofGene : allParalogs.filter((row) => isChosen.has(paralogs.sample[row])));
  };
  byId("paralog-search").oninput = search;
  search();
}
