// What the samples' small variants show: under a call's plot, and in runs of homozygosity.

const { alleles, homozygosity } = content;
const ALLELE_HEIGHT = 112;

/** The share of the alternative allele at one site of each target. `x` places the targets as in the plot above. */
function allelePlot(call, points, x, [left, right], [from, to], width) {
  if (!alleles || !samples.variants[calls.sample[call]]) return null;
  const y = scale([0, 1], [ALLELE_HEIGHT - 10, 10]),
    shown = points
      .map((point) => ({ ...point, byte: alleles.share[plots.offset[call] + point.i] }))
      .filter((point) => point.byte !== alleles.no_site);
  return [
    svg(
      "svg",
      { viewBox: `0 0 ${width} ${ALLELE_HEIGHT}`, class: "alleles", role: "img", "aria-label": "Allele fractions" },
      box(from, y(1), to - from, y(0) - y(1), "span"),
      [1 / 3, 2 / 3].map((share) => rule(left, y(share), right, y(share), "guide")),
      Object.entries({ 0: 0, "½": 0.5, 1: 1 }).map(([text, share]) => [
        rule(left, y(share), right, y(share), share === 0.5 ? "axis" : "grid"),
        label(left - 6, y(share) + 4, text, "end"),
      ]),
      shown.map((point) => dot(x(point.i), y(point.byte / alleles.steps), 3, point.called ? "point called" : "point")),
      upright(12, ALLELE_HEIGHT / 2, "Allele fraction"),
    ),
    html(
      "p",
      { class: "quiet" },
      shown.length ? "One small variant of each target that has any. " : "No small variant lies on these targets. ",
      "A deletion has none near ½. In a duplication they move from ½ to the dashed lines.",
    ),
  ];
}

const alleleFacts = (call) =>
  Number.isFinite(calls.het_sites?.[call])
    ? [
        ["Heterozygous variants", whole(calls.het_sites[call])],
        ["Quality from alleles", `${calls.allele_support[call] > 0 ? "+" : ""}${fixed(calls.allele_support[call], 1)}`],
      ]
    : [];

const STRETCH_KINDS = {
  ROH: "Run of homozygosity",
  UPD_maternal: "Maternal uniparental disomy",
  UPD_paternal: "Paternal uniparental disomy",
};

function showHomozygosity() {
  byId("homozygosity").hidden = !homozygosity;
  if (!homozygosity) return;
  const { sample, contig, start, end, kind, note } = homozygosity,
    nameOf = (row) => samples.sample[sample[row]],
    size = (row) => end[row] - start[row] + 1;
  const table = new Table("homozygosity-table", {
    noun: "finding",
    columns: [
      { title: "Sample", cell: nameOf, key: nameOf },
      { title: "Kind", cell: (row) => STRETCH_KINDS[kind[row]], key: (row) => kind[row] },
      { title: "Position", cell: (row) => locus(contig[row], start[row], end[row]) },
      { title: "Size", cell: (row) => bases(size(row)), key: size, kind: "number" },
      { title: "Remarks", cell: (row) => note[row] && "No depth was measured here, so it may be a deletion." },
    ],
  });
  const search = () => {
    const isChosen = new Set(findSamples(byId("homozygosity-search").value));
    table.show(range(start.length).filter((row) => isChosen.has(sample[row])));
  };
  byId("homozygosity-search").oninput = search;
  search();
}
