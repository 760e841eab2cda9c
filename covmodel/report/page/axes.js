// Scales, axes and markers for the plots.

function scale([low, high], [from, to], transform = (value) => value) {
  const origin = transform(low),
    span = transform(high) - origin;
  return (value) => from + ((transform(value) - origin) / span) * (to - from);
}

function roundTicks(low, high, most = 6) {
  const power = 10 ** Math.floor(Math.log10((high - low) / most));
  const step = power * [1, 2, 5, 10].find((factor) => (high - low) / (factor * power) <= most);
  return range(Math.floor(high / step) + 1, Math.ceil(low / step)).map((i) => Number((i * step).toPrecision(12)));
}

function logTicks(low, high) {
  if (high / low < 5) return roundTicks(low, high, 4);
  const factors = high / low > 200 ? [1] : high / low > 30 ? [1, 3] : [1, 2, 5];
  return range(Math.ceil(Math.log10(high)), Math.floor(Math.log10(low)))
    .flatMap((power) => factors.map((factor) => Number(`${factor}e${power}`)))
    .filter((tick) => tick >= low && tick <= high);
}

const label = (x, y, text, anchor = "middle", more = {}) => svg("text", { x, y, "text-anchor": anchor, ...more }, text);
const upright = (x, y, text, anchor = "middle") =>
  label(0, 0, text, anchor, { transform: `translate(${x} ${y}) rotate(-90)` });
const rule = (x1, y1, x2, y2, kind) => svg("line", { x1, y1, x2, y2, class: kind });
const box = (x, y, width, height, kind) => svg("rect", { x, y, width, height, class: kind });
const polyline = (points, kind) => svg("polyline", { points: points.join(" "), class: kind });
const dot = (cx, cy, r, kind) => svg("circle", { cx, cy, r, class: kind });
const cross = (x, y, r, kind) =>
  svg("path", { d: `M${x - r} ${y - r}l${2 * r} ${2 * r}m0 ${-2 * r}l${-2 * r} ${2 * r}`, class: kind });
const triangle = (x, y, r, kind) => svg("path", { d: `M${x} ${y - r}l${r} ${1.8 * r}h${-2 * r}z`, class: kind });
const key = (mark, text) => html("span", {}, svg("svg", { width: 16, height: 14, "aria-hidden": true }, mark), text);

/** An axis that holds the finite `values`, and `including`. */
function axisOf(title, values, { including = [], log = false, integers = false } = {}) {
  const [forth, back] = log ? [Math.log, Math.exp] : [(value) => value, (value) => value];
  const known = [...values, ...including].map((value) => forth(value)).filter(Number.isFinite);
  const least = known.reduce((a, b) => Math.min(a, b)),
    most = known.reduce((a, b) => Math.max(a, b));
  const margin = 0.07 * (most - least) || 0.5,
    domain = [back(least - margin), back(most + margin)];
  const ticks = (log ? logTicks : roundTicks)(...domain).filter((tick) => !integers || Number.isInteger(tick));
  return { title, domain, ticks, forth };
}

/** A plot with two axes. `draw(x, y)` gives its marks. */
function chart(description, across, up, draw) {
  const [width, height, left, right, top, bottom] = [300, 210, 60, 284, 8, 170];
  const x = scale(across.domain, [left, right], across.forth),
    y = scale(up.domain, [bottom, top], up.forth);
  const tickText = (tick) => (Math.abs(tick) < 1000 ? String(tick) : whole(tick));
  return svg(
    "svg",
    { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": description },
    across.ticks.map((tick) => [
      rule(x(tick), top, x(tick), bottom, "grid"),
      label(x(tick), bottom + 15, tickText(tick)),
    ]),
    up.ticks.map((tick) => [
      rule(left, y(tick), right, y(tick), "grid"),
      label(left - 5, y(tick) + 4, tickText(tick), "end"),
    ]),
    polyline(
      [
        [left, top],
        [left, bottom],
        [right, bottom],
      ],
      "axis",
    ),
    label((left + right) / 2, height - 6, across.title),
    upright(12, (top + bottom) / 2, up.title),
    draw(x, y),
  );
}
