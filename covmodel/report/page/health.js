// The run at a glance.

const STATUSES = {
  empty: "almost no reads, so nothing was called",
  low_depth: "under a sixth of the cohort's depth",
  noisy: "far noisier than the cohort, as after a failed capture or with another assay",
  missing_reads: "no reads on whole chromosomes or at many separate loci, as from a damaged file",
  many_calls: "far more calls than the other samples",
  duplicate: "the same counts or genotypes as another sample",
  contaminated: "some of its reads are another person's, so no gene is negative",
  variants_mismatch: "its small variants show two Xs and its depth one: the files may be of two people",
  sex_mismatch: "the data contradict the declared sex: a possible swap",
  fractional_ploidy: "a whole chromosome is mosaic",
};
const explained = (status) =>
  status
    .split(";")
    .map((code) => STATUSES[code] ?? words(code))
    .join("; ");
const standing = (sample) =>
  samples.failed[sample] ? "failed" : samples.status[sample] === "PASS" ? "passed" : "flagged";
const having = (wanted) => allSamples.filter((sample) => standing(sample) === wanted);
const sampleLink = (sample) => link(samples.sample[sample], () => openSample(sample));
const MAX_DOTS = 2000;
const MARKERS = { passed: [dot, 2.8], flagged: [triangle, 4.5], failed: [cross, 3.5] };
const marker = (kind, x, y, colour = "") => MARKERS[kind][0](x, y, MARKERS[kind][1], `${kind} ${colour}`.trim());

const tile = (warns, headline, detail) =>
  html(
    "div",
    { class: warns ? "tile warn" : "tile" },
    html("strong", {}, headline),
    html("span", { class: "quiet" }, detail),
  );
const figure = (title, hint, content) =>
  html("figure", {}, html("figcaption", { class: "quiet" }, html("strong", {}, title), hint), content);

/** In a large cohort, one dot stands for the passed samples at a pixel. */
function uncovered(drawn, placeAt) {
  if (drawn.length <= MAX_DOTS) return drawn;
  const pixel = (s) =>
    standing(s) === "passed"
      ? placeAt(s)
          .map((place) => Math.round(place / 2))
          .join()
      : s;
  return [...new Map(drawn.map((s) => [pixel(s), s])).values()];
}

function scatter(title, hint, [xTitle, xs, xOptions], [yTitle, ys, yOptions]) {
  const fits = (value, options) => Number.isFinite(value) && (!options?.log || value > 0);
  const drawn = Object.keys(MARKERS)
    .flatMap(having)
    .filter((s) => fits(xs[s], xOptions) && fits(ys[s], yOptions));
  if (!drawn.length) return figure(title, "This run has nothing to show here.");
  const missing = allSamples.length - drawn.length;
  const across = axisOf(
      xTitle,
      drawn.map((s) => xs[s]),
      xOptions,
    ),
    up = axisOf(
      yTitle,
      drawn.map((s) => ys[s]),
      yOptions,
    );
  const plot = chart(title, across, up, (x, y) =>
    uncovered(drawn, (s) => [x(xs[s]), y(ys[s])]).map((s) =>
      furnish(
        marker(standing(s), x(xs[s]), y(ys[s]), sampleColour(s)),
        { "data-sample": s, onclick: () => openSample(s) },
        [svg("title", {}, `${samples.sample[s]} (${samples.sex[s]}, ${words(samples.status[s])}${labelText(s)})`)],
      ),
    ),
  );
  return figure(title, hint + (missing ? ` No value for ${counted(missing, "sample")}.` : ""), plot);
}

function convergence() {
  const steps = range(sweeps.change.length).filter((i) => sweeps.change[i] > 0);
  const across = axisOf("Sweep", [1, sweeps.change.length], { integers: true });
  const up = axisOf("Step, in units of noise", sweeps.change, { including: [run.tolerance, 0.1], log: true });
  return figure(
    "Convergence",
    "It should end below the dashed line.",
    chart("Convergence", across, up, (x, y) => [
      run.tolerance > 0 && rule(x(across.domain[0]), y(run.tolerance), x(across.domain[1]), y(run.tolerance), "guide"),
      polyline(
        steps.map((i) => [x(i + 1), y(sweeps.change[i])]),
        "trace",
      ),
      steps.map((i) => dot(x(i + 1), y(sweeps.change[i]), 2.5, "point")),
    ]),
  );
}

function healthCharts() {
  const has = (values) => values.some(Number.isFinite),
    depth = ["Depth, reads per target", samples.depth, { log: true }];
  const copies = (name, most) => [
    `Copies of ${name}`,
    samples[name],
    { including: [most - 1.2, most + 0.2], integers: true },
  ];
  const [first, second] = [
    ["Factor 1", samples.factor1],
    ["Factor 2", samples.factor2],
  ];
  const sex =
    has(samples.X) && has(samples.Y)
      ? scatter("X against Y", "Y is set to 0 in samples that have none.", copies("X", 2), copies("Y", 1))
      : has(samples.Y)
        ? scatter("Copies of Y", "X was not measured.", copies("Y", 1), depth)
        : scatter("Copies of X", "Y was not measured.", copies("X", 2), depth);
  return [
    !totals.batches && convergence(),
    scatter("Bias factors", "Clusters share a bias.", first, has(samples.factor2) ? second : depth),
    scatter("Depth against noise", "Noise should fall as depth rises.", depth, [
      "Noise of the log ratios",
      samples.noise,
      { log: true },
    ]),
    has(samples.X) || has(samples.Y) ? sex : figure("X against Y", "Neither X nor Y was measured."),
  ];
}

function showCharts() {
  fill("charts", healthCharts());
  fill(
    "chart-legend",
    Object.keys(MARKERS).map((kind) => key(marker(kind, 8, 7), `Sample ${kind}`)),
    html("span", {}, "Click a point to open its sample."),
  );
  fill("label-legend", labelLegend());
}

function flaggedSamples(kind, style, heading) {
  const found = having(kind),
    statuses = [...new Set(found.map((s) => samples.status[s]))];
  return (
    found.length > 0 &&
    notice(
      style,
      html("h3", {}, heading),
      html(
        "ul",
        {},
        statuses.map((status) =>
          html(
            "li",
            {},
            html("strong", {}, words(status)),
            ` (${explained(status)}): `,
            joined(found.filter((s) => samples.status[s] === status).map(sampleLink)),
          ),
        ),
      ),
    )
  );
}

function showHealth() {
  const failed = having("failed").length,
    flagged = having("flagged").length,
    { PASS: usable = 0, ...others } = totals.statuses;
  const reasons = Object.entries(others).map(([status, count]) => `${whole(count)} ${words(status)}`);
  const unusual = allSamples.filter((s) => !samples.failed[s] && !["XX", "XY", "unknown"].includes(samples.sex[s]));
  const shares = samples.callable.filter((_, s) => !samples.failed[s]).sort();
  fill(
    "tiles",
    tile(
      !run.converged,
      run.converged ? "Fit converged" : "Fit did not converge",
      totals.batches
        ? `Merged batches: ${whole(totals.batches)}. qc.html compares them.`
        : `${counted(sweeps.change.length, "sweep")}, ${counted(run.factors, "bias factor")}`,
    ),
    tile(
      failed + flagged > 0,
      `${whole(allSamples.length - failed)} of ${counted(allSamples.length, "sample")} usable`,
      `${whole(failed)} failed, ${whole(flagged)} flagged.` +
        (shares.length ? ` Median callable share: ${callable(shares[shares.length >> 1])}` : ""),
    ),
    tile(
      false,
      counted(totals.targets, "target"),
      usable === totals.targets ? "All pass" : `${whole(usable)} pass, ${reasons.join(", ")}`,
    ),
    tile(false, counted(totals.passing, "PASS call"), `and ${whole(totals.calls - totals.passing)} filtered`),
  );
  setUpLabels(showCharts);
  showCharts();
  fill(
    "flagged",
    flaggedSamples("failed", "bad", "Failed samples: no PASS calls, and no negative result"),
    flaggedSamples("flagged", "", "Flagged samples: their calls are kept"),
    unusual.length > 0 &&
      notice(
        "",
        html("strong", {}, "Neither XX nor XY, which gives no call: "),
        joined(unusual.map((s) => [sampleLink(s), ` (${samples.sex[s]})`])),
      ),
  );
  fill(
    "notes",
    run.notes.length > 0 &&
      notice(
        "plain",
        html("h3", {}, "Notes on this run"),
        html(
          "ul",
          {},
          run.notes.map((note) => html("li", {}, note)),
        ),
      ),
  );
}
