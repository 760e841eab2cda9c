// A call's plot: the sample's copy ratio against the cohort's spread, one slot for each target.

const MAX_RATIO = 4; // higher points are drawn as arrows at the top
const hasPlot = (call) => call < plots.low.length;

function pointsOf(call) {
  const sample = calls.sample[call],
    offset = plots.offset[call];
  return range(plots.offset[call + 1] - offset).map((i) => {
    const row = plots.low[call] + i * plots.step[call],
      count = plots.count[offset + i],
      expected = plots.expected[offset + i];
    const bytes = plots.spread.subarray(4 * (offset + i), 4 * (offset + i + 1)),
      parents = plots.parents?.subarray(2 * (offset + i), 2 * (offset + i + 1)) ?? [];
    return {
      ...targetAt(row),
      i,
      count,
      expected,
      ratio: count < 0 ? NaN : count / expected,
      spread: bytes[0] === plots.no_spread ? null : Array.from(bytes, (byte) => byte / plots.spread_steps),
      parents: Array.from(parents, (byte) => (byte === plots.no_spread ? NaN : byte / plots.spread_steps)),
      called: row >= calls.first[call] && row < calls.stop[call],
      blind: blind?.by === "target" ? isBlind(sample, row) : null,
    };
  });
}

const hasParents = (call) => hasPlot(call) && pointsOf(call).some((point) => point.parents.some(Number.isFinite));
const PARENT_MARKS = [
  ["Father", (x, y) => box(x - 3, y - 3, 6, 6, "father")],
  ["Mother", (x, y) => triangle(x, y, 4, "mother")],
];

/** Each parent who is to be drawn, with a name, a mark, and the points at which they have a ratio. */
const shownParents = (points) =>
  PARENT_MARKS.map(([name, mark], role) => ({
    name,
    mark,
    own: points.map(({ i, parents }) => ({ i, ratio: parents[role] })).filter(({ ratio }) => Number.isFinite(ratio)),
  })).filter(({ own }) => own.length && byId("show-parents").checked);

function runningMedian(points) {
  const reach = Math.ceil(points.length / 80);
  return points.map((point, i) => {
    const near = Float32Array.from(points.slice(Math.max(i - reach, 0), i + reach + 1), (other) => other.ratio).sort();
    return { i: point.i, ratio: near[near.length >> 1] };
  });
}

function describePoint(call, point) {
  const place = [point.name, locus(calls.contig[call], point.start, point.end)].filter(Boolean).join(", ");
  const reads =
    point.count < 0
      ? "masked"
      : `ratio ${point.ratio.toFixed(2)} (${counted(point.count, "read")}, ${fixed(point.expected, point.expected < 20 ? 1 : 0)} expected)`;
  const cohort = point.spread && `others ${point.spread[0].toFixed(2)} to ${point.spread[3].toFixed(2)}`;
  return `${place}: ${[reads, cohort, point.blind && "blind spot"].filter(Boolean).join("; ")}`;
}

function plotLegend(call, points) {
  const dense = points.length > DENSE_POINTS,
    others = allSamples.length - having("failed").length - !samples.failed[calls.sample[call]];
  const cohort =
    others < plots.min_others
      ? "what the model expects"
      : `${plots.cohort < others ? `about ${plots.cohort} of ` : ""}the ${counted(others, "other sample")}`;
  return html(
    "p",
    { class: "legend" },
    key(dot(8, 7, 4.5, "point called"), "In the call"),
    key(dot(8, 7, 3, "point"), "Outside it"),
    key(rule(0, 7, 16, 7, "level"), "Ratio of the call"),
    dense && key(rule(0, 7, 16, 7, "trace"), "Running median"),
    key([box(1, 0, 14, 14, "outer"), box(1, 4, 14, 6, "inner")], `Middle 50% and 90% of ${cohort}`),
    shownParents(points).map(({ name, mark }) => key(mark(8, 7), name)),
    points.some((point) => point.count < 0) && key(cross(8, 7, 3, "masked"), "Masked"),
    points.some((point) => point.ratio > MAX_RATIO) && key(triangle(8, 7, 5, "point"), "Above the scale"),
    !dense && points.some((point) => point.blind) && key(box(2, 1, 12, 12, "exon blind"), "Blind spot"),
    plots.step[call] > 1 &&
      html("strong", {}, `Only one target in ${plots.step[call]} is drawn. The command below draws them all.`),
  );
}

function callPlot(call, width) {
  const points = pointsOf(call),
    measured = points.filter((point) => point.count >= 0),
    inside = points.filter((point) => point.called);
  const [left, right, top, bottom, height] = [46, width - 44, 10, width < 600 ? 220 : 300, width < 600 ? 316 : 376];
  const slot = (right - left) / points.length,
    x = (i) => left + (i + 0.5) * slot,
    dense = points.length > DENSE_POINTS;
  const normal = plots.normal[call],
    highest = Math.max(...measured.map((point) => point.ratio), calls.ratio[call] || 0);
  const ceiling = Math.min(Math.max(2, highest + 0.1), MAX_RATIO + 0.1),
    toY = scale([-0.1, ceiling], [bottom, top]);
  const y = (ratio) => toY(Math.min(ratio, ceiling - 0.05)),
    radius = Math.min(Math.max(slot / 3, 2), 3.5);
  const band = (low, high, kind) =>
    svg("path", {
      class: kind,
      d: points
        .filter((point) => point.spread)
        .map(({ i, spread }) => `M${x(i) - slot / 2} ${y(spread[low])}h${slot}V${y(spread[high])}h${-slot}z`)
        .join(""),
    });
  const mark = ({ i, ratio, called }) =>
    (ratio > MAX_RATIO ? triangle : dot)(
      x(i),
      y(ratio),
      called && !dense ? radius * 1.45 : radius,
      called ? "point called" : "point",
    );
  const [from, to] = [x(inside[0].i) - slot / 2, x(inside.at(-1).i) + slot / 2];

  const cursor = box(0, top, Math.max(slot, 2), bottom - top + 20, "cursor"),
    readout = html("p", { class: "readout", role: "status" });
  let current;
  const pointAt = (i) => {
    current = Math.min(Math.max(i, 0), points.length - 1);
    cursor.setAttribute("x", x(current) - slot / 2);
    readout.textContent = describePoint(call, points[current]);
  };
  const steer = (event) => {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (!step) return;
    event.stopPropagation();
    cursor.removeAttribute("visibility");
    pointAt(current + step);
  };
  const follow = (event) => {
    const frame = picture.getBoundingClientRect();
    cursor.removeAttribute("visibility");
    pointAt(Math.floor((((event.clientX - frame.left) * width) / frame.width - left) / slot));
  };
  const picture = svg(
    "svg",
    {
      viewBox: `0 0 ${width} ${height}`,
      class: dense ? "dense" : "",
      tabindex: 0,
      role: "img",
      onkeydown: steer,
      onpointermove: follow,
      "aria-label": "Copy ratio at each target. The arrow keys read them out.",
    },
    range(Math.floor(2 * ceiling) + 1).map((half) => [
      rule(left, toY(half / 2), right, toY(half / 2), "grid"),
      label(left - 6, toY(half / 2) + 4, (half / 2).toFixed(1), "end"),
    ]),
    range(Math.floor(normal * ceiling) + 1).map((copies) =>
      label(right + 8, toY(copies / normal) + 4, String(copies), "start"),
    ),
    box(from, top, to - from, bottom - top, "span"),
    band(0, 3, "outer"),
    band(1, 2, "inner"),
    furnish(cursor, { visibility: "hidden" }, []),
    !dense && gapMarks(points, x, top, bottom, width),
    rule(left, y(1), right, y(1), "axis"),
    calls.ratio[call] >= 0 && rule(from, y(calls.ratio[call]), to, y(calls.ratio[call]), "level"),
    !dense &&
      polyline(
        measured.map((point) => [x(point.i), y(point.ratio)]),
        "thread",
      ),
    shownParents(points).map((parent) => parent.own.map(({ i, ratio }) => parent.mark(x(i), y(ratio)))),
    measured.map(mark),
    dense &&
      polyline(
        runningMedian(measured).map((point) => [x(point.i), y(point.ratio)]),
        "trace",
      ),
    points
      .filter((point) => point.count < 0)
      .map((point) => cross(x(point.i), bottom - 5, Math.min(radius, 3), "masked")),
    polyline(
      [
        [left, top],
        [left, bottom],
        [right, bottom],
        [right, top],
      ],
      "axis",
    ),
    upright(12, (top + bottom) / 2, "Copy ratio (observed / expected)"),
    upright(width - 6, (top + bottom) / 2, `Copies (normal is ${normal})`),
    geneTrack(points, x, slot, bottom + 8, width),
    label(left, bottom + 68, whole(points[0].start), "start"),
    label(right, bottom + 68, whole(points.at(-1).end), "end"),
    label(
      width / 2,
      bottom + (width < 600 ? 86 : 68),
      `Targets along ${contigName(calls.contig[call])}, evenly spaced`,
    ),
  );
  pointAt(inside[0].i);
  const variants = allelePlot(call, points, x, [left, right], [from, to], width);
  return html("figure", { class: calls.type[call] }, picture, variants, readout, plotLegend(call, points));
}
