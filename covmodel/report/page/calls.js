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
  "transcripts",
  "exons",
  "consequence",
  "frame",
  "inheritance",
  "inheritance_quality",
  "inheritance_note",
  "parent_of_origin",
  "dosage_genes",
  "known_region",
  "population_frequency",
  "priority",
  "priority_reasons",
].filter((name) => name in calls);
const PRIORITIES = ["high", "medium", "low"];
const levelOf = (call) => PRIORITIES.indexOf(calls.priority[call]);
const priorityCell = (call) =>
  html("span", { class: `priority ${calls.priority[call]}`, title: calls.priority_reasons[call] }, calls.priority[call]);

function remarks(call) {
  const sample = calls.sample[call],
    parts = [
      isMosaic(call) && `mosaic, ${whole(100 * calls.fraction[call])}%`,
      !passes(call) && words(calls.filter[call]),
      standing(sample) === "flagged" && `sample: ${words(samples.status[sample])}`,
      words(calls.caution[call]),
      calls.earlier_verdicts?.[call] && `earlier: ${calls.earlier_verdicts[call]}`,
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
  sortBy: "Priority",
  open: (call) => openCall(call),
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
    calls.inheritance && { title: "Inheritance", cell: inheritanceOf, key: inheritanceOf },
    {
      title: "Priority",
      help: "An order for review, and not a clinical class",
      cell: priorityCell,
      // Within a priority: by the rank in the call's sample, and then by quality.
      key: (call) => 1e9 * levelOf(call) + Math.min(calls.rank[call], 1e6) + 1 / (2 + calls.quality[call]),
    },
    { title: "Verdict", cell: verdictCell, key: (call) => verdictOf(call).verdict },
    { title: "Remarks", cell: remarks, kind: "wrap" },
  ].filter(Boolean),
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
      !(calls.in_others[call] > most + 1e-7) &&
      (!filters.priority.value || levelOf(call) <= PRIORITIES.indexOf(filters.priority.value)) &&
      (!filters.verdict.value || (verdictOf(call).verdict || "none") === filters.verdict.value) &&
      (!terms.length || liesThere(call)),
  );
  const shown = filters.show.value === "pass" ? matching.filter(passes) : matching,
    hidden = matching.length - shown.length;
  const showAll = () => {
    filters.show.value = "all";
    filtersChanged();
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

function filtersChanged(event) {
  filterCalls();
  recordAddress(event?.target?.tagName === "INPUT" ? event.target : null);
}

// A spreadsheet evaluates text that starts like a formula, also after a separator of its own.
const FORMULA = /(^|[;\t\r\n])(?=[\s"]*[=+@-])/g;
// It also changes text that it takes for a number, a date or a truth value, such as 007, 24.10, 1E5, 2-4 and SEPT9.
const MONTHS = "jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t(ember)?)?|oct(ober)?|nov(ember)?|dec(ember)?";
const NOT_TEXT = new RegExp(`^\\s*([.,$€£(]?\\d|(${MONTHS})[-/. ]*\\d[-/.,\\d ]*$|(true|false)\\s*$)`, "i");

/** An apostrophe keeps text as it is. A contig such as 17 needs none. */
function csvField(value, isName = true) {
  if (typeof value === "number") return Number.isNaN(value) ? "" : value;
  const guard = (isName || /^0/.test(value)) && NOT_TEXT.test(value) ? "'" : "";
  return `"${guard}${value.replace(FORMULA, "$&'").replaceAll('"', '""')}"`;
}

function downloadCalls() {
  const value = (call, name) => (name === "genes" && calls.unlisted[call] ? geneText(call) : calls[name][call]);
  const line = (call) => [
    csvField(sampleOf(call)),
    ...CSV_COLUMNS.map((name) => csvField(value(call, name), name !== "contig")),
    csvField(verdictOf(call).verdict),
    csvField(verdictOf(call).note),
  ];
  const headings = ["sample", ...CSV_COLUMNS, "verdict", "verdict_note"].map((name) => csvField(name));
  const lines = [headings, ...callTable.rows.map(line)].map((fields) => `${fields.join(",")}\r\n`);
  download("calls.csv", "text/csv", "\ufeff", lines.join(""));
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
  byId("filters").oninput = filtersChanged;
  byId("filters").onsubmit = (event) => event.preventDefault();
  byId("filters").onreset = () => setTimeout(filtersChanged); // the fields are cleared after this event
  byId("download").onclick = downloadCalls;
}
