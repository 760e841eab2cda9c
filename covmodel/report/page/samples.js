// The table of samples, and one sample, opened.

function statusText(sample) {
  const kind = { passed: "", flagged: "warn-text", failed: "bad-text" }[standing(sample)];
  return html("span", { class: kind }, Boolean(samples.failed[sample]) && "Failed: ", words(samples.status[sample]));
}

function sampleWarning(sample) {
  const why = explained(samples.status[sample]),
    twin = samples.same_as[sample];
  if (samples.failed[sample]) {
    return notice(
      "bad",
      html("strong", {}, "This sample failed: "),
      `${why}. Its calls cannot be trusted, and all of it is a blind spot.`,
    );
  }
  // Only the later of two samples with the same counts is flagged, though either may be the mislabelled one.
  const later = samples.sample[Array.from(samples.same_as).indexOf(samples.sample[sample])];
  return [
    standing(sample) === "flagged" && notice("", `This sample is flagged: ${why}.`, twin && ` That sample is ${twin}.`),
    later !== undefined && notice("", `The sample ${later} has the same counts or genotypes.`),
  ];
}

const passCalls = (sample) => (samples.failed[sample] ? "No result" : whole(samples.calls[sample]));

const sampleTable = new Table("sample-table", {
  noun: "sample",
  sortBy: "Status",
  open: (sample) => openSample(sample),
  columns: [
    { title: "Sample", cell: (s) => samples.sample[s], key: (s) => samples.sample[s] },
    { title: "Status", cell: statusText, key: (s) => ["failed", "flagged", "passed"].indexOf(standing(s)) },
    { title: "Sex", cell: (s) => samples.sex[s], key: (s) => samples.sex[s] },
    { title: "Declared", cell: (s) => samples.declared_sex[s], key: (s) => samples.declared_sex[s] },
    numbers("Depth", samples.depth, whole, "Reads at a typical target with two copies"),
    numbers("Noise", samples.noise, (noise) => fixed(noise, 3), "The standard deviation of the log copy ratios"),
    { ...numbers("PASS calls", samples.calls, whole), cell: passCalls },
    numbers("Callable", samples.callable, callable, "The share of targets that are not blind spots"),
  ],
});

function openSample(sample, places = filters.place.value) {
  blindView.sample = sample;
  fill("sample-title", `Sample ${samples.sample[sample]}`);
  fill(
    "sample-facts",
    sampleWarning(sample),
    facts([
      ["Status", statusText(sample)],
      ["Sex", samples.sex[sample]],
      ["Declared", samples.declared_sex[sample]],
      ...["X", "Y"].map(
        (name) => Number.isFinite(samples[name][sample]) && [`Copies of ${name}`, fixed(samples[name][sample], 2)],
      ),
      ["Depth", whole(samples.depth[sample])],
      ["Noise", fixed(samples.noise[sample], 3)],
      ["PASS calls", passCalls(sample)],
      ["Callable targets", callable(samples.callable[sample])],
      Number.isFinite(samples.contamination?.[sample]) && ["Contamination", percent(samples.contamination[sample])],
      ...paralogFacts(sample),
      ...labelFacts(sample),
    ]),
  );
  showNoCallsOf(sample);
  byId("blind-search").value = places;
  showBlindSpots();
  byId("sample").showModal();
}

function showCallsOfSample() {
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  callView.call = -1; // so that the table turns to its start once the call has closed
  byId("filters").reset();
  filters.sample.value = samples.sample[blindView.sample];
  filtersChanged();
  byId("calls").scrollIntoView();
}

function setUpSamples() {
  byId("sample-search").oninput = (event) => sampleTable.show(findSamples(event.target.value));
  byId("blind-search").oninput = showBlindSpots;
  byId("sample-calls").onclick = showCallsOfSample;
  sampleTable.show(allSamples);
}
