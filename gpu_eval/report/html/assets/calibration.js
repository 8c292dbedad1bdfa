// The reliability diagram of the chosen models.

function reliabilityTrace(model) {
  const style = state.chosen.get(model);
  const fullest = Math.max(...model.bins.map((bin) => bin.rows));
  const describe = (bin) =>
    hoverText(
      model.model,
      `${count(bin.rows)} rows`,
      `predicted ${decimal(bin.mean_score)}, observed ${decimal(bin.observed)}`,
    );
  return {
    x: model.bins.map((bin) => bin.mean_score),
    y: model.bins.map((bin) => bin.observed),
    text: model.bins.map(describe),
    mode: "lines+markers",
    line: lineOf(style),
    marker: markerOf(style, model.bins.map((bin) => 5 + 9 * Math.sqrt(bin.rows / fullest))),
    hoverinfo: "text",
  };
}

function setUpCalibration() {
  const hasBins = (model) => model.bins?.length;
  if (!models.some(hasBins)) return;
  find("#calibration").hidden = false;
  subscribe(["choice", "theme"], () => {
    const shown = chosenModels().filter(hasBins);
    const traces = [guide([0, 1], [0, 1], "calibrated"), ...shown.map(reliabilityTrace)];
    const predicted = report.logits ? "Mean probability, from the logits" : "Mean score";
    draw(find("#calibration .chart"), traces, unitAxis(predicted), unitAxis("Share of positives"));
    const entries = shown.map((model) => legendEntry(state.chosen.get(model), model.model));
    find("#calibration .legend").replaceChildren(...entries);
  });
}
