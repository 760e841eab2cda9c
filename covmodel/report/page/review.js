// The reviewer's verdicts. The browser keeps them, and a file passes them on. inputs/reviews.py reads that file too.

const VERDICTS = { real: ["Real", "r"], artefact: ["Artefact", "a"], to_confirm: ["To confirm", "c"] };
const STORAGE_KEY = `covmodel-verdicts-${content.review.run}`,
  REVIEWER_KEY = "covmodel-reviewer";
const TEXT_FIELDS = ["run", "sample", "contig", "type", "verdict", "note", "reviewer", "time"];

const placeOfCall = (call) => ({
  run: content.review.run,
  sample: sampleOf(call),
  contig: calls.contig[call],
  start: calls.start[call],
  end: calls.end[call],
  type: calls.type[call],
});
const keyOf = ({ run, sample, contig, start, end, type }) => JSON.stringify([run, sample, contig, start, end, type]);

/** All that were given here or loaded, by their keys. Those of other runs are shown as earlier verdicts. */
const verdicts = new Map();
const review = { isStored: true, isSaved: true };

function verdictOf(call) {
  const given = verdicts.size > 0 && verdicts.get(keyOf(placeOfCall(call)));
  // The run itself may have been given a file of verdicts.
  const [verdict, note, reviewer] = [calls.verdict, calls.verdict_note, calls.reviewer].map((own) => own?.[call] || "");
  return given || { verdict, note, reviewer, time: "" };
}

/** Takes in each verdict that is newer than the one held. Returns how many of those overrule another. */
function mergeVerdicts(others) {
  let overruled = 0;
  for (const other of others) {
    const held = verdicts.get(keyOf(other));
    if (held && held.time >= other.time) continue;
    overruled += Boolean(held?.verdict) && held.verdict !== other.verdict;
    verdicts.set(keyOf(other), other);
  }
  return overruled;
}

/** Merges with what the browser has, which another tab may have changed, and stores the outcome. */
function storeVerdicts() {
  try {
    mergeVerdicts(JSON.parse(localStorage.getItem(STORAGE_KEY) ?? "[]"));
    if (verdicts.size) localStorage.setItem(STORAGE_KEY, JSON.stringify([...verdicts.values()]));
    if (byId("reviewer").value) localStorage.setItem(REVIEWER_KEY, byId("reviewer").value);
    else byId("reviewer").value = localStorage.getItem(REVIEWER_KEY) ?? "";
    review.isStored = true;
  } catch {
    review.isStored = false;
  }
  showReviewStatus();
}

function showReviewStatus(...more) {
  const own = [...verdicts.values()].filter((each) => each.run === content.review.run && each.verdict);
  byId("save-verdicts").disabled = !verdicts.size;
  fill(
    "review-status",
    `${counted(own.length, "call")} marked. `,
    !review.isStored && html("strong", { class: "bad-text" }, "This browser cannot keep verdicts: save them. "),
    more,
  );
}

function changeVerdict(call, change) {
  const before = verdictOf(call),
    // A colleague's clock may be ahead, and the later verdict wins.
    time = new Date(Math.max(Date.now(), (Date.parse(before.time) || 0) + 1)).toISOString();
  const given = { ...before, ...placeOfCall(call), ...change, reviewer: byId("reviewer").value.trim(), time };
  verdicts.set(keyOf(given), given);
  review.isSaved = false;
  storeVerdicts();
}

/** Marking a call again with the same verdict takes that back. */
function markCall(call, verdict) {
  changeVerdict(call, { verdict: verdictOf(call).verdict === verdict ? "" : verdict });
  showVerdict(call);
}

function earlierVerdicts(call) {
  const own = placeOfCall(call),
    [from, to] = [own.start, own.end];
  const isSame = (other) =>
    other.type === own.type &&
    bareContig(other.contig) === bareContig(own.contig) &&
    2 * (Math.min(to, other.end) - Math.max(from, other.start) + 1) >= Math.max(to - from, other.end - other.start) + 1;
  const others = [...verdicts.values()].filter((each) => each.verdict && isSame(each) && keyOf(each) !== keyOf(own));
  const said = (each) =>
    `${VERDICTS[each.verdict][0]} in ${each.sample}${each.run === own.run ? "" : " of another run"}` +
    (each.note ? ` (${each.note})` : "");
  const given = calls.earlier_verdicts?.[call];
  return [given && `Earlier: ${given}`, others.length > 0 && shortList(others.map(said), 5)].filter(Boolean).join(". ");
}

function showVerdict(call) {
  const { verdict, note, reviewer, time } = verdictOf(call),
    earlier = earlierVerdicts(call);
  for (const button of byId("verdicts").querySelectorAll("button")) button.ariaPressed = button.value === verdict;
  byId("note").value = note;
  fill(
    "verdict-facts",
    verdict && (reviewer || time) && `Marked${reviewer && ` by ${reviewer}`}${time && ` on ${time.slice(0, 10)}`}. `,
    earlier && html("strong", {}, `Other calls of this CNV: ${earlier}.`),
  );
}

function verdictCell(call) {
  const { verdict, note } = verdictOf(call);
  return html("span", { class: `verdict ${verdict}`, title: note }, VERDICTS[verdict]?.[0] ?? "", note && " ✎");
}

function saveVerdicts() {
  const saved = { covmodel_review: content.review.format, genome: run.genome, verdicts: [...verdicts.values()] };
  download("verdicts.json", "application/json", JSON.stringify(saved, null, 1));
  review.isSaved = true;
}

const isVerdict = (each) =>
  TEXT_FIELDS.every((field) => typeof each?.[field] === "string") &&
  [each.start, each.end].every(Number.isInteger) &&
  (each.verdict === "" || Object.hasOwn(VERDICTS, each.verdict));

async function loadVerdicts(file) {
  const saved = await new Response(file).json().catch(() => null);
  const refuse = (why) => showReviewStatus(html("strong", { class: "bad-text" }, `${file.name} ${why}`));
  if (!(saved?.covmodel_review <= content.review.format && Array.isArray(saved.verdicts) && saved.verdicts.every(isVerdict)))
    return refuse("is not a file of verdicts that this report can read. Nothing was changed.");
  if (saved.genome && run.genome && saved.genome !== run.genome)
    return refuse(`is on ${saved.genome}, and this run on ${run.genome}. Nothing was changed.`);
  const overruled = mergeVerdicts(saved.verdicts),
    others = saved.verdicts.filter((each) => each.run !== content.review.run).length;
  storeVerdicts();
  filterCalls();
  showReviewStatus(
    `Loaded ${counted(saved.verdicts.length, "verdict")}. `,
    others > 0 && `${whole(others)} of them are on other runs, and show beside calls of the same CNV. `,
    overruled > 0 && html("strong", { class: "warn-text" }, `${whole(overruled)} replaced an earlier, different verdict.`),
  );
}

function setUpReview() {
  fill(
    "verdicts",
    Object.entries(VERDICTS).map(([value, [title, pressed]]) =>
      html("button", { value, class: value, onclick: () => markCall(callView.call, value) }, title, html("kbd", {}, pressed)),
    ),
  );
  byId("note").oninput = () => changeVerdict(callView.call, { note: byId("note").value });
  byId("save-verdicts").onclick = saveVerdicts;
  byId("load-verdicts").onclick = () => byId("verdict-file").click();
  byId("verdict-file").onchange = async ({ target }) => {
    for (const file of target.files) await loadVerdicts(file);
    target.value = "";
  };
  addEventListener("storage", storeVerdicts);
  addEventListener("beforeunload", (event) => review.isStored || review.isSaved || event.preventDefault());
  storeVerdicts();
}
