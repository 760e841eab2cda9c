// One call, opened.

const TOP_COPIES = 5,
  MAX_NAMED_CARRIERS = 12;
const callView = { place: 0 };
const isMosaic = (call) => calls.fraction[call] < 1;
const copiesOf = (call) => (calls.cn[call] === TOP_COPIES ? "≥5" : String(calls.cn[call]));
const geneText = (call, most) =>
  calls.unlisted[call] ? "Too many to list" : shortList(genesIn(calls.genes[call]), most);
const quoted = (text) => (/^[\w.:,+@%/-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`);

function eventName(call) {
  const gone = calls.cn[call] === 0 && !isMosaic(call) && (calls.ploidy[call] === 1 ? "hemizygous" : "homozygous");
  return [isMosaic(call) && "mosaic", gone, calls.type[call] === "DEL" ? "deletion" : "duplication"]
    .filter(Boolean)
    .join(" ");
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
    caution[call] && notice("", `Depth can mislead at some of these targets: ${words(caution[call])}.`),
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

function openCall(place) {
  const { rows } = callTable,
    call = rows[place],
    sample = calls.sample[call];
  if (call === undefined) return;
  callView.place = place;
  const where =
    calls.genes[call] && genesIn(calls.genes[call]).length <= 3 ? geneText(call, 3) : contigName(calls.contig[call]);
  fill(
    "call-title",
    `${samples.sample[sample]}: `,
    html("span", { class: `type ${calls.type[call]}` }, eventName(call)),
    ` in ${where}`,
  );
  fill("call-number", `${whole(place + 1)} of ${whole(rows.length)}`);
  byId("previous").disabled = place === 0;
  byId("next").disabled = place === rows.length - 1;
  if (!byId("call").open) byId("call").showModal();
  fill(
    "call-body",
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

function setUpCallView() {
  byId("previous").onclick = () => openCall(callView.place - 1);
  byId("next").onclick = () => openCall(callView.place + 1);
  byId("call").onkeydown = ({ key: pressed }) => {
    if (pressed === "ArrowLeft" || pressed === "ArrowRight")
      openCall(callView.place + (pressed === "ArrowLeft" ? -1 : 1));
  };
  byId("call").onclose = () => {
    callTable.turnTo(callView.place);
    callTable.body.querySelectorAll("button")[callView.place - callTable.first]?.focus({ preventScroll: true });
  };
  addEventListener("resize", () => byId("call").open && openCall(callView.place));
}
