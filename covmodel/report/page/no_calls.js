// The places where a sample, or every sample, could not be called.

const allNoCalls = range(noCalls.start.length);
const isForAll = (row) => noCalls.sample[row] === noCalls.every_sample;
const ownerOf = (row) => (isForAll(row) ? "Every sample" : samples.sample[noCalls.sample[row]]);

/** What a filter or a reason means, if it is that of a no-call. Each label has a filter of its own. */
const noCallWords = (code) => noCalls.descriptions[code.startsWith("follows_") ? "follows_label" : code];

const noCallColumns = [
  { title: "Genes", cell: (row) => noCalls.genes[row], key: (row) => noCalls.genes[row], kind: "wrap" },
  { title: "Position", cell: (row) => locus(noCalls.contig[row], noCalls.start[row], noCalls.end[row]) },
  numbers("Targets", noCalls.targets, whole),
  {
    title: "Reason",
    cell: (row) => [html("strong", {}, words(noCalls.reason[row])), `: ${noCallWords(noCalls.reason[row])}`],
    key: (row) => noCalls.reason[row],
    kind: "wrap wide",
  },
];
const sampleNoCallTable = new Table("sample-no-call-table", { noun: "no-call", columns: noCallColumns });

function showNoCallsOf(sample) {
  const own = allNoCalls.filter((row) => isForAll(row) || noCalls.sample[row] === sample);
  byId("sample-no-calls").hidden = !own.length;
  sampleNoCallTable.show(own);
}

function showNoCalls() {
  const owner = { title: "Sample", cell: ownerOf, key: ownerOf };
  byId("no-calls").hidden = !allNoCalls.length;
  new Table("no-call-table", { noun: "no-call", columns: [owner, ...noCallColumns] }).show(allNoCalls);
}
