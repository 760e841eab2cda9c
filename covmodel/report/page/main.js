showHealth();
setUpCalls();
setUpReview();
setUpCallView();
showNoCalls();
showParalogs();
showHomozygosity();
setUpSamples();
for (const dialog of document.querySelectorAll("dialog")) dialog.querySelector(".close").onclick = () => dialog.close();
fill(
  "about",
  run.inputs.length > 0 && `Inputs: ${shortList(run.inputs, 3)}. `,
  `covmodel ${run.version}. Genome build: ${run.genome ?? "not determined"}. Positions are 1-based and inclusive. `,
  "This file holds patients' data, and sends nothing anywhere. covmodel is not a certified medical device.",
);
byId("loading").remove();
document.querySelector("main").hidden = false;
setUpAddress();
