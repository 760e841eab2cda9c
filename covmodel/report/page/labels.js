// The samples' technical labels, and the colours that the plots of the run's health give their values.

const LABEL_COLOURS = 16; // style.css has a class for each; rarer values share one more
const labelNames = Object.keys(samples).filter((name) => name.startsWith(content.label_prefix));
const labelTitle = (name) => words(name.slice(content.label_prefix.length));
const labelView = { name: labelNames[0], ranks: new Map() };

/** Colours by a label from now on. Its commonest values get the colours. */
function chooseLabel(name) {
  const counts = new Map();
  for (const value of (samples[name] ?? []).filter(Boolean)) counts.set(value, (counts.get(value) ?? 0) + 1);
  const ranked = [...counts.keys()].sort((a, b) => counts.get(b) - counts.get(a) || byText(a, b));
  Object.assign(labelView, { name, ranks: new Map(ranked.map((value, rank) => [value, rank])) });
}

function labelClass(value) {
  const rank = labelView.ranks.get(value);
  return `labelled ${rank < LABEL_COLOURS ? `value${rank}` : "other-value"}`;
}

const sampleColour = (sample) => (labelView.name ? labelClass(samples[labelView.name][sample]) : "");
const labelFacts = (sample) => labelNames.map((name) => [`Label ${labelTitle(name)}`, samples[name][sample] || "–"]);
const labelText = (sample) =>
  labelNames.map((name) => (samples[name][sample] ? `, ${labelTitle(name)} ${samples[name][sample]}` : "")).join("");

function labelLegend() {
  if (!labelView.name) return [];
  const named = [...labelView.ranks.keys()].slice(0, LABEL_COLOURS).sort(byText),
    hasOthers = labelView.ranks.size > LABEL_COLOURS || samples[labelView.name].includes("");
  return [
    named.map((value) => key(dot(8, 7, 4, labelClass(value)), value)),
    hasOthers && key(dot(8, 7, 4, labelClass("")), "Any other, or none"),
  ];
}

function setUpLabels(redraw) {
  const choice = byId("label-choice");
  choice.closest(".controls").hidden = !labelNames.length;
  fill(
    "label-choice",
    labelNames.map((name) => html("option", { value: name }, labelTitle(name))),
    html("option", { value: "" }, "No label"),
  );
  choice.oninput = () => {
    chooseLabel(choice.value);
    redraw();
  };
  chooseLabel(labelView.name);
}
