// A metric over the steps of each training run.

const MOST_MARKED_STEPS = 40; // More marks than this would hide the line.

function runTraces(run, style, metric) {
  const members = run.points.map(([, index]) => models[index]);
  const x = run.points.map(([step]) => step);
  const customdata = run.points.map(([, index]) => index);
  const [y, low, high] = ["", "_low", "_high"].map((end) => members.map((m) => m[metric + end] ?? null));
  const text = members.map((model) => hoverText(model.model, decimal(model[metric])));
  const size = members.length > MOST_MARKED_STEPS ? 3 : 6;
  const marker = markerOf(style, members.map((model) => (state.chosen.has(model) ? 10 : size)));
  const name = plain(run.name || "checkpoints");
  const line = { x, y, customdata, text, name, marker, meta: "run", mode: "lines+markers", line: lineOf(style) };
  const peaks = sortedBy([...y.keys()], (at) => y[at], !isLowerBetter(metric)).slice(0, members.length > 1 ? 1 : 0);
  const atPeak = (values) => peaks.map((at) => values[at]);
  const ring = { symbol: "circle-open", size: 20, color: colourOf(style), line: { width: 1.5 } };
  const peak = { x: atPeak(x), y: atPeak(y), customdata: atPeak(customdata), text: atPeak(text), marker: ring };
  return [
    ...bandOf(x, low, high, style),
    { ...line, hoverinfo: "text" },
    { ...peak, meta: "peak", mode: "markers", hoverinfo: "text" },
  ];
}

function chooseClicked({ points: [{ customdata }] }) {
  if (customdata != null) toggle(models[customdata]);
}

function setUpSteps() {
  const metrics = report.metrics.filter((metric) => models.some((model) => isKnown(model[metric])));
  if (!report.runs.length || !metrics.length) return;
  const [chart, select] = [find("#steps .chart"), find("#steps select")];

  function drawSteps() {
    const metric = select.value;
    const traces = report.runs.flatMap((run, style) => runTraces(run, style, metric));
    const baseline = models.find((model) => model.baseline && isKnown(model[metric]));
    if (baseline) {
      const steps = report.runs.flatMap(({ points }) => [points[0][0], points.at(-1)[0]]);
      const ends = [Math.min(...steps), Math.max(...steps)];
      const height = baseline[metric];
      traces.unshift(guide(ends, [height, height], hoverText(`baseline: ${baseline.model}`)));
    }
    draw(chart, traces, axis("Step"), axis(titleOf(metric)), chooseClicked);
  }

  if (report.runs.length > 1) {
    find("#steps .legend").append(...report.runs.map((run, style) => legendEntry(style, run.name || "unnamed")));
  }
  if (models.some((model) => model.baseline)) find("#steps > .muted").append(" The level line is the baseline.");
  find("#steps").hidden = false;
  offerMetrics(select, metrics, drawSteps);
  subscribe(["choice", "theme"], drawSteps);
}
