// Where a plot's targets lie: their exons, genes and gaps.

const DENSE_POINTS = 150; // more get a running median in place of a line through them
const WIDE_GAP = 1e6; // bases between neighbours, which the even spacing would hide
const LETTER_WIDTH = 7;

/** The items whose text has room, of those given in order of importance. */
function uncrowded(items, low, high) {
  const taken = [];
  for (const item of items) {
    const half = (item.text.length * LETTER_WIDTH) / 2 + 3,
      x = Math.min(Math.max(item.x, low + half), high - half);
    if (taken.every((other) => Math.abs(other.x - x) >= other.half + half)) taken.push({ ...item, x, half });
  }
  return taken;
}

const EXON_SUFFIX = new RegExp(`^[-._:|]${content.exon_number}$`, "i");

/** The number in a name that is only a gene and an exon. Any other name is shown whole, under the pointer. */
function exonNumber(point) {
  const gene = genes.names[point.gene];
  return (gene && point.name.startsWith(gene) && EXON_SUFFIX.exec(point.name.slice(gene.length))?.[1]) || "";
}

/** Exons as boxes, joined within a gene, with as many exon numbers and gene names as fit. */
function geneTrack(points, x, slot, top, width) {
  const groups = [];
  for (const point of points) {
    if (!groups.length || point.gene !== groups.at(-1)[0].gene) groups.push([]);
    groups.at(-1).push(point);
  }
  const name = (point) => geneName(point.gene),
    size = Math.min(slot * 0.7, 22),
    detailed = points.length <= DENSE_POINTS;
  const exonKind = (point) => (point.blind === null ? "exon unknown" : point.blind ? "exon blind" : "exon");
  const numbers = points
    .map((point) => ({ x: x(point.i), text: exonNumber(point), called: point.called }))
    .filter((item) => detailed && item.text)
    .sort((a, b) => b.called - a.called);
  const names = groups
    .map((group) => ({
      x: (x(group[0].i) + x(group.at(-1).i)) / 2,
      text: name(group[0]),
      size: group.length,
      called: group.some((point) => point.called),
    }))
    .filter((item) => item.text)
    .sort((a, b) => b.called - a.called || b.size - a.size);
  const namesTop = top + (numbers.length ? 42 : 27);
  return [
    groups.map((group, g) =>
      detailed
        ? rule(x(group[0].i), top + 6, x(group.at(-1).i), top + 6, "axis")
        : box(x(group[0].i) - slot / 2, top + 6 * (g % 2), slot * group.length, 6, "exon unknown"),
    ),
    detailed && points.map((point) => box(x(point.i) - size / 2, top, size, 12, exonKind(point))),
    uncrowded(numbers, 0, width).map((item) =>
      label(item.x, top + 25, item.text, "middle", { class: item.called ? "strong" : "" }),
    ),
    uncrowded(names, 0, width).map((item) =>
      label(item.x, namesTop, item.text, "middle", { class: item.called ? "gene strong" : "gene" }),
    ),
  ];
}

function gapMarks(points, x, top, bottom, width) {
  const gaps = points
    .slice(1)
    .map((point, i) => ({ x: (x(i) + x(i + 1)) / 2, length: point.start - points[i].end }))
    .filter((gap) => gap.length >= WIDE_GAP)
    .map((gap) => ({ ...gap, text: `${bases(gap.length)} gap` }))
    .sort((a, b) => b.length - a.length);
  return [
    gaps.map((gap) => rule(gap.x, top + 18, gap.x, bottom, "guide")),
    uncrowded(gaps, 0, width).map((gap) => label(gap.x, top + 13, gap.text)),
  ];
}
