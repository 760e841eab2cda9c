// The table of calls, its filters, and what an empty answer does not prove.

const filters = byId("filters").elements;
const CSV_COLUMNS = [
  "contig",
  "start",
  "end",
  "type",
  "cn",
  "quality",
  "targets",
  "filter",
  "ploidy",
  "ratio",
  "fraction",
  "cn_quality",
  "start_quality",
  "end_quality",
  "genes",
  "site",
  "frequency",
  "caution",
];

function remarks(call) {
  const sample = calls.sample[call],
    parts = [
      isMosaic(call) && `mosaic, ${whole(100 * calls.fraction[call])}%`,
      !passes(call) && words(calls.filter[call]),
      standing(sample) === "flagged" && `sample: ${words(samples.status[sample])}`,
      words(calls.caution[call]),
    ];
  return html("span", { class: samples.failed[sample] ? "bad-text" : "warn-text" }, parts.filter(Boolean).join("; "));
}

const numbers = (title, values, format, help) => ({
  title,
  help,
  kind: "number",
  key: (i) => values[i],
  cell: (i) => format(values[i]),
});
const sampleOf = (call) => samples.sample[calls.sample[call]],
  sizeOf = (call) => calls.end[call] - calls.start[call] + 1;

const callTable = new Table("call-table", {
  noun: "call",
  sortBy: "Quality",
  descending: true,
  open: (call) => openCall(callTable.rows.indexOf(call)),
  columns: [
    { title: "Sample", cell: sampleOf, key: sampleOf },
    { title: "Genes", cell: (call) => geneText(call, 2), key: (call) => calls.genes[call], kind: "wrap wide" },
    {
      title: "Type",
      cell: (call) => html("span", { class: `type ${calls.type[call]}` }, calls.type[call]),
      key: (call) => calls.type[call],
    },
    {
      ...numbers("Copies", calls.cn, whole, "The sample's copies around the call, and in it"),
      cell: (call) => `${calls.ploidy[call]} → ${copiesOf(call)}`,
    },
    numbers(
      "Quality",
      calls.quality,
      phred,
      "10 is a chance of one in ten that there is no CNV, and 30 of one in a thousand",
    ),
    {
      title: "Position",
      cell: (call) => locus(calls.contig[call], calls.start[call], calls.end[call]),
      key: (call) => calls.first[call],
    },
    { title: "Size", cell: (call) => bases(sizeOf(call)), key: sizeOf, kind: "number" },
    numbers("Targets", calls.targets, whole),
    numbers("Ratio", calls.ratio, (ratio) => fixed(ratio, 2), "Observed over expected reads"),
    numbers("Frequency", calls.frequency, percent, "The share of this cohort with a PASS call at the site"),
    { title: "Remarks", cell: remarks, kind: "wrap" },
  ],
});

function coverageCaveats(chosen, terms) {
  const failed = chosen.filter((s) => samples.failed[s]),
    found = genesOf(terms),
    text = filters.place.value;
  const leftOut = chosen.reduce((sum, s) => sum + samples.left_out[s], 0),
    few = (some) => [
      joined(some.slice(0, MAX_NAMED_CARRIERS).map((s) => link(samples.sample[s], () => openSample(s, text)))),
      some.length > MAX_NAMED_CARRIERS && ` and ${whole(some.length - MAX_NAMED_CARRIERS)} more`,
    ];
  const partlyBlind = blind ? chosen.filter((s) => !samples.failed[s] && found.some((g) => blindCount(s, g))) : [];
  return [
    failed.length > 0 &&
      notice("bad", html("strong", {}, "Failed, so the lack of a call means nothing: "), few(failed)),
    partlyBlind.length > 0 &&
      notice("", html("strong", {}, "Blind spots here, where a deletion could have been missed: "), few(partlyBlind)),
    leftOut > 0 &&
      notice("", `${counted(leftOut, "call")} of the chosen samples did not fit in this page. calls.tsv has them.`),
  ];
}

function filterCalls() {
  const chosen = findSamples(filters.sample.value),
    isChosen = new Set(chosen),
    terms = parsePlaces(filters.place.value);
  const least = Number(filters.quality.value),
    most = filters.frequency.value ? filters.frequency.value / 100 : Infinity;
  const kind = filters.kind.value,
    isSearch = filters.sample.value.trim() || terms.length > 0;
  const liesThere = (call) => terms.some((term) => term.holds(call));
  const matching = allCalls.filter(
    (call) =>
      isChosen.has(calls.sample[call]) &&
      (!kind || calls.type[call] === kind) &&
      calls.quality[call] >= least &&
      !(calls.frequency[call] > most + 1e-9) &&
      (!terms.length || liesThere(call)),
  );
  const shown = filters.show.value === "pass" ? matching.filter(passes) : matching,
    hidden = matching.length - shown.length;
  const showAll = () => {
    filters.show.value = "all";
    filterCalls();
  };
  callTable.show(shown);
  fill(
    "caveats",
    Boolean(isSearch) && [
      !chosen.length && notice("bad", "No sample has that name."),
      searchCaveats(terms),
      coverageCaveats(chosen, terms),
      hidden > 0 &&
        html(
          "p",
          { class: "quiet" },
          link(`Show ${counted(hidden, "filtered call")}`, showAll),
          " for this search too.",
        ),
    ],
  );
}

/** A spreadsheet evaluates a field that starts like a formula, also after a separator of its own, and drops the zeros of 007. */
function csvField(value) {
  if (typeof value === "number") return Number.isNaN(value) ? "" : value;
  return `"${value.replace(/(^|[;\t\r\n])(?=[\s"]*[=+@-])|^(?=0\d)/g, "$&'").replaceAll('"', '""')}"`;
}

function downloadCalls() {
  const fields = (call) => [
    sampleOf(call),
    ...CSV_COLUMNS.map((name) => (name === "genes" && calls.unlisted[call] ? geneText(call) : calls[name][call])),
  ];
  const lines = [["sample", ...CSV_COLUMNS], ...callTable.rows.map(fields)].map(
    (line) => `${line.map(csvField).join(",")}\r\n`,
  );
  const href = URL.createObjectURL(new Blob(["\ufeff", lines.join("")], { type: "text/csv" }));
  html("a", { href, download: "calls.csv" }).click();
  URL.revokeObjectURL(href);
}

function setUpCalls() {
  fill(
    "omitted",
    omitted.length > 0 &&
      notice(
        "",
        html("h3", {}, "Left out of this page, to keep it small"),
        html(
          "ul",
          {},
          omitted.map((text) => html("li", {}, text)),
        ),
      ),
  );
  filters.sample.addEventListener(
    "focus",
    () =>
      furnish(
        byId("sample-names"),
        {},
        samples.sample.map((value) => html("option", { value })),
      ),
    { once: true },
  );
  byId("filters").oninput = filterCalls;
  byId("filters").onsubmit = (event) => event.preventDefault();
  byId("filters").onreset = () => setTimeout(filterCalls); // the fields are cleared after this event
  byId("download").onclick = downloadCalls;
  filterCalls();
}
