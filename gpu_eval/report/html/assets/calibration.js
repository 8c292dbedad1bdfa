// The reliability diagram of the chosen models, on axes that fit their bins.

const hasBins = (model) => model.bins?.length;

// A bin without a positive has no place on a log axis, so it stands at the axis' lower end.
function reliabilityTrace(model, floor) {
  const style = state.chosen.get(model);
  const heights = model.bins.map((bin) => Math.max(bin.observed, floor));
  const describe = (bin) =>
    hoverText(
      model.model,
      `${count(bin.rows)} rows, predicted ${rate(bin.mean_score)}`,
      `observed ${rate(bin.observed)}${isKnown(bin.observed_low) ? ` (${span(bin.observed_low, bin.observed_high, rate)})` : ""}`,
    );
  const reach = (end, sign) => model.bins.map((bin, i) => sign * (Math.max(bin[end] ?? heights[i], floor) - heights[i]));
  const fullest = Math.max(...model.bins.map((bin) => bin.rows));
  return {
    x: model.bins.map((bin) => Math.max(bin.mean_score, floor)),
    y: heights,
    error_y: { array: reach("observed_high", 1), arrayminus: reach("observed_low", -1), width: 0, thickness: 1 },
    text: model.bins.map(describe),
    name: plain(model.model),
    meta: "bins",
    mode: "lines+markers",
    line: lineOf(style),
    marker: markerOf(style, model.bins.map((bin) => 4 + 3 * Math.sqrt(bin.rows / fullest))),
    hoverinfo: "text",
  };
}

function drawCalibration() {
  const shown = chosenModels().filter(hasBins);
  const bins = shown.flatMap((model) => model.bins);
  const shares = bins.flatMap((bin) => [bin.mean_score, bin.observed]).filter((share) => share > 0);
  const top = shares.length ? Math.max(...shares, ...bins.map((bin) => bin.observed_high ?? 0)) : 1;
  const isLog = find("#log-calibration").checked;
  const floor = isLog ? Math.max(Math.min(...shares, top / 10) / 1.5, top * 1e-7) : 0;
  const fitted = (title) => (isLog ? logAxis(title, floor / 1.2, top * 1.3) : axis(title, { range: [-0.02 * top, 1.05 * top] }));
  const traces = [guide([floor, top], [floor, top], "calibrated"), ...shown.map((model) => reliabilityTrace(model, floor))];
  const predicted = report.logits ? "Mean probability, from the logits" : "Mean score";
  draw(find("#calibration .chart"), traces, fitted(predicted), fitted("Share of positives"));
  find("#calibration .legend").replaceChildren(...shown.map((m) => legendEntry(state.chosen.get(m), m.model)));
  find("#calibration > .muted").textContent = [
    "Calibrated scores lie on the diagonal.",
    report.binsHoldEqualRows ? `Bins hold about equally many rows; bars are ${level} intervals.` : "",
    isLog && bins.some((bin) => !bin.observed) ? "A bin without positives stands at the bottom." : "",
  ].join(" ");
}

function setUpCalibration() {
  const best = models.find(hasBins);
  if (!best) return;
  const predicted = best.bins.map((bin) => bin.mean_score).sort((a, b) => a - b);
  find("#log-calibration").checked = predicted[predicted.length >> 1] < predicted.at(-1) / 10;
  find("#log-calibration").addEventListener("change", drawCalibration);
  find("#calibration").hidden = false;
  subscribe(["choice", "theme"], drawCalibration);
}
