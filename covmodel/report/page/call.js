// One call, opened.

const TOP_COPIES = 5,
  MAX_NAMED_CARRIERS = 12,
  MAX_DESCRIBED_GENES = 4;
const callView = { call: -1, isLeaving: false };
const isMosaic = (call) => calls.fraction[call] < 1;
const isWhole = (call) => Number.isNaN(calls.start_quality[call]);
const copiesOf = (call) => (calls.cn[call] === TOP_COPIES ? "≥5" : String(calls.cn[call]));
const ORIGINS = { either: "both parents", maternal_in_part: "maternal, in part", paternal_in_part: "paternal, in part" };

/** A call's genes, each with what the annotation says of it there. Those that are dosage-sensitive come first. */
function effectsOf(call) {
  const [exons, transcripts, parts, frames, sensitive] = ["exons", "transcripts", "consequence", "frame", "dosage_genes"].map(
    (name) => genesIn(calls[name]?.[call] || ""),
  );
  return genesIn(calls.genes[call])
    .map((gene, i) => ({ gene, exons: exons[i], transcript: transcripts[i], part: parts[i], frame: frames[i] }))
    .sort((a, b) => sensitive.includes(b.gene) - sensitive.includes(a.gene));
}

const exonText = (exons) =>
  /^\d/.test(exons) ? `${/^\d+$/.test(exons) ? "exon" : "exons"} ${exons.replaceAll("+", ", ")}` : words(exons);

function geneText(call, most) {
  if (calls.unlisted[call]) return "Too many to list";
  const effects = effectsOf(call);
  const named = ({ gene, exons }, i) => (i === 0 && exons && effects.length <= most ? `${gene} ${exonText(exons)}` : gene);
  return shortList(effects.map(named), most);
}

function effectFacts(call) {
  const said = ({ exons, part, frame }) =>
    [exonText(exons), part && words(part), frame && (frame === "in" ? "in frame" : "out of frame")].filter(Boolean).join(", ");
  return effectsOf(call)
    .filter((each) => each.gene && each.exons)
    .slice(0, MAX_DESCRIBED_GENES)
    .map((each) => [`${each.gene} (${each.transcript})`, said(each)]);
}

function inheritanceOf(call) {
  const origin = calls.inheritance[call] || "",
    copy = calls.parent_of_origin?.[call];
  return (ORIGINS[origin] ?? words(origin)) + (copy ? ` (${copy} copy)` : "");
}

const knowledgeFacts = (call) => [
  ["Priority", [priorityCell(call), ` (${calls.priority_reasons[call]})`]],
  ...effectFacts(call),
  calls.inheritance?.[call] && [
    "Inheritance",
    inheritanceOf(call) + (calls.inheritance_quality[call] ? `, quality ${phred(calls.inheritance_quality[call])}` : ""),
  ],
  calls.dosage_genes?.[call] && ["Dosage-sensitive", shortList(genesIn(calls.dosage_genes[call]), 10)],
  calls.known_region?.[call] && ["Known region", calls.known_region[call]],
  calls.population_frequency && [
    "Population frequency",
    calls.population_frequency[call] ? percent(calls.population_frequency[call]) : "Not listed",
  ],
];

const quoted = (text) => (/^[\w.:,+@%/-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`);

function eventName(call) {
  const isLoss = calls.type[call] === "DEL",
    zygosity = { 1: "hemizygous", 2: { 0: "homozygous", 1: "heterozygous", 3: "heterozygous" }[calls.cn[call]] };
  const kind = isWhole(call) ? (isLoss ? "loss" : "gain") : isLoss ? "deletion" : "duplication";
  return [isMosaic(call) ? "mosaic" : !isWhole(call) && zygosity[calls.ploidy[call]], kind].filter(Boolean).join(" ");
}

function callWarnings(call) {
  const sample = calls.sample[call],
    { caution, filter } = calls;
  return [
    sampleWarning(sample),
    filter[call].includes("low_quality") && notice("", "Low quality: the chance that this is real is under 90%."),
    filter[call].includes("alleles_disagree") &&
      notice("", "The small variants here are those of two normal copies, although the depth is not."),
    filter[call]
      .split(";")
      .filter(noCallWords)
      .map((code) => notice("", html("strong", {}, `No-call, ${words(code)}: `), noCallWords(code))),
    (calls.inheritance_note?.[call] || "")
      .split(";")
      .filter((code) => content.inheritance_notes[code])
      .map((code) => notice("", content.inheritance_notes[code])),
    caution[call] && notice("", `Depth can mislead here: ${words(caution[call])}.`),
  ];
}

function otherCarriers(call) {
  const atSite = calls.site[call]
    ? allCalls.filter((other) => calls.site[other] === calls.site[call] && passes(other))
    : [];
  const others = [...new Set(atSite.map((other) => calls.sample[other]))].filter(
    (sample) => sample !== calls.sample[call],
  );
  const names = shortList(
    others.map((sample) => samples.sample[sample]),
    MAX_NAMED_CARRIERS,
  );
  const isComplete = allCalls.length >= totals.passing;
  return [
    isComplete ? "Others with a PASS call at this site" : "Others in this table with a PASS call at this site",
    names || "None",
  ];
}

function plotCommand(call) {
  const margin = Math.max(Math.round((calls.end[call] - calls.start[call]) / 4), 20000);
  const region = `${calls.contig[call]}:${Math.max(calls.start[call] - margin, 1)}-${calls.end[call] + margin}`;
  return html(
    "code",
    {},
    `covmodel plot OUT -o call.pdf --sample ${quoted(samples.sample[calls.sample[call]])} ${quoted(region)}`,
  );
}

function openCall(call) {
  if (call === undefined) return;
  showCall(call);
  recordAddress("calls");
}

/** A call that a link leads to may be one that the filters hide. It then has no place in the table. */
function showCall(call) {
  const { rows } = callTable,
    place = rows.indexOf(call),
    sample = calls.sample[call];
  callView.call = call;
  const where =
    calls.genes[call] && genesIn(calls.genes[call]).length <= 3 ? geneText(call, 3) : contigName(calls.contig[call]);
  fill(
    "call-title",
    `${samples.sample[sample]}: `,
    html("span", { class: `type ${calls.type[call]}` }, eventName(call)),
    isWhole(call) ? ` of the whole ${contigName(calls.contig[call])}` : ` in ${where}`,
  );
  showVerdict(call);
  byId("parents-choice").hidden = !hasParents(call);
  fill("call-number", place >= 0 && `${whole(place + 1)} of ${whole(rows.length)}`);
  byId("previous").disabled = place <= 0;
  byId("next").disabled = place === rows.length - 1;
  if (!byId("call").open) byId("call").showModal();
  fill(
    "call-body",
    facts(knowledgeFacts(call)),
    facts([
      ["Position", locus(calls.contig[call], calls.start[call], calls.end[call])],
      ["Size", `${bases(calls.end[call] - calls.start[call] + 1)}, ${counted(calls.targets[call], "target")}`],
      ["Copies", `${copiesOf(call)} in place of ${calls.ploidy[call]}`],
      isMosaic(call) && ["Share of cells", `${whole(100 * calls.fraction[call])}%`],
      ["Ratio", fixed(calls.ratio[call], 2)],
      ["Quality", phred(calls.quality[call])],
      [
        "Quality of copies, start, end",
        [calls.cn_quality, calls.start_quality, calls.end_quality].map((column) => phred(column[call])).join(", "),
      ],
      ...alleleFacts(call),
      ["Cohort frequency", percent(calls.frequency[call])],
      ["Filter", words(calls.filter[call])],
    ]),
    callWarnings(call),
    hasPlot(call)
      ? callPlot(call, byId("call-body").clientWidth)
      : notice("", "This run has more calls than the page can hold plots for. The command below draws this one."),
    facts([
      [
        "Sample",
        [
          link(samples.sample[sample], () =>
            openSample(sample, `${calls.contig[call]}:${calls.start[call]}-${calls.end[call]}`),
          ),
          ` (${samples.sex[sample]}, depth ${whole(samples.depth[sample])}, noise ${fixed(samples.noise[sample], 3)})`,
        ],
      ],
      otherCarriers(call),
      genesIn(calls.genes[call]).length > 3 && ["Genes", geneText(call, 25)],
    ]),
    plotCommand(call),
  );
  // A control that was replaced or disabled takes the focus, and so the arrow keys, with it.
  if (!byId("call").contains(document.activeElement) || document.activeElement.disabled)
    byId("call").querySelector(".close").focus();
}

const stepCall = (step) => openCall(callTable.rows[callTable.rows.indexOf(callView.call) + step]);

function callKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target === byId("note")) {
    if (event.key !== "Enter") return;
    event.preventDefault();
    return byId("call").querySelector(".close").focus();
  }
  const marks = Object.entries(VERDICTS).map(([verdict, [, pressed]]) => [pressed, () => markCall(callView.call, verdict)]);
  const action = {
    arrowleft: () => stepCall(-1),
    arrowright: () => stepCall(1),
    n: () => byId("note").focus(),
    p: () => byId("show-parents").click(),
    ...Object.fromEntries(marks),
  }[event.key.toLowerCase()];
  if (!action) return;
  event.preventDefault();
  action();
}

function callClosed() {
  const place = Math.max(callTable.rows.indexOf(callView.call), 0);
  callTable.turnTo(place);
  callTable.body.querySelectorAll("button")[place - callTable.first]?.focus({ preventScroll: true });
  // If Back has closed it, a new step would take the place of those that Forward leads to.
  if (!callView.isLeaving) recordAddress();
  callView.isLeaving = false;
}

function setUpCallView() {
  byId("previous").onclick = () => stepCall(-1);
  byId("next").onclick = () => stepCall(1);
  byId("show-parents").onchange = () => showCall(callView.call);
  byId("call").onkeydown = callKey;
  byId("call").onclose = callClosed;
  addEventListener("resize", () => byId("call").open && showCall(callView.call));
}
