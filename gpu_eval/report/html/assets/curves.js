// The ROC and PR charts of the chosen models, with operating points and the slider's point.

const RULE_SYMBOLS = [
  ["square-open", "□"],
  ["diamond-open", "◇"],
  ["triangle-up-open", "△"],
  ["triangle-down-open", "▽"],
  ["star-open", "☆"],
];
const ruleSymbol = (index) => RULE_SYMBOLS[index % RULE_SYMBOLS.length];
const hasBothClasses = (model) => model.curve && isKnown(model.roc_auc);

const AXES = { roc: ["fpr", "recall"], pr: ["recall", "precision"] };
const coordinates = (chart, points) => {
  const [x, y] = AXES[chart].map((rate) => points.map((point) => point[rate]));
  return { x, y };
};

function describePoint(heading, point) {
  if (!isKnown(point.threshold)) return hoverText(heading, "between two thresholds");
  return hoverText(
    heading,
    `threshold ${exact(point.threshold)}`,
    `precision ${decimal(point.precision)}, recall ${decimal(point.recall)}`,
    `FPR ${decimal(point.fpr)}`,
  );
}

function curveTraces(chart, model) {
  const style = state.chosen.get(model);
  const curve = curveOf(model);
  // Precision is level from the origin to the first point: the line does not start at 1.
  const first = curve.find((point) => isKnown(point.precision));
  const line = curve.map((p) => (isKnown(p.precision) ? p : { ...p, precision: first.precision }));
  return [
    {
      ...coordinates(chart, line),
      text: curve.map((point) => describePoint(model.model, point)),
      meta: "curve",
      mode: "lines",
      line: lineOf(style),
      hoverinfo: "text",
    },
    {
      ...coordinates(chart, model.points),
      text: model.points.map((point) => describePoint(`${model.model} at ${point.rule}`, point)),
      meta: "rules",
      mode: "markers",
      marker: {
        color: colourOf(style),
        size: 8,
        symbol: model.points.map((_, index) => ruleSymbol(index)[0]),
        line: { width: 1.5 },
      },
      hoverinfo: "text",
    },
  ];
}

const sliderCoordinates = (chart) => coordinates(chart, state.point ? [state.point] : []);

function sliderTrace(chart) {
  const marker = { color: themed("--ink"), size: 12, line: { color: themed("--card"), width: 2 } };
  return { ...sliderCoordinates(chart), marker, meta: "slider", mode: "markers", hoverinfo: "skip" };
}

function drawCurves() {
  const shown = chosenModels().filter(hasBothClasses);
  const traces = (chart) => [...shown.flatMap((model) => curveTraces(chart, model)), sliderTrace(chart)];

  const logarithmic = find("#log-fpr").checked;
  const lowest = -Math.log10(Math.max(10, ...shown.map((model) => model.negatives)));
  const diagonal = logarithmic ? Array.from({ length: 61 }, (_, i) => 10 ** (lowest * (1 - i / 60))) : [0, 1];
  const logAxis = { type: "log", range: [lowest - 0.05, 0.05], dtick: 1, exponentformat: "power" };
  draw(
    find("#roc"),
    [guide(diagonal, diagonal, "no skill"), ...traces("roc")],
    axis("False positive rate", logarithmic ? logAxis : { type: "linear", range: [...UNIT_RANGE] }),
    unitAxis("True positive rate (recall)"),
    logarithmic ? "log" : "linear",
  );

  // Models of a long table may differ in prevalence; sums of weights differ by rounding alone.
  const shares = new Set(shown.map((model) => Number(model.prevalence.toPrecision(9))));
  const floors = [...shares].map((share) => guide([0, 1], [share, share], "no skill"));
  draw(find("#pr"), [...floors, ...traces("pr")], unitAxis("Recall"), unitAxis("Precision"));
}

function moveSliderPoint() {
  for (const name of Object.keys(AXES)) {
    const chart = find(`#${name}`);
    const { x, y } = sliderCoordinates(name);
    Plotly.restyle(chart, { x: [x], y: [y] }, chart.data.length - 1);
  }
}

function showFocusChoices() {
  const choices = chosenModels().map((model) => {
    const radio = element("input", { type: "radio", name: "focus" });
    radio.checked = model === state.focus;
    radio.addEventListener("change", () => setFocus(model));
    return element("label", {}, radio, swatch(state.chosen.get(model)), nameTag(model.model));
  });
  const prompt = element("span", { class: "muted" }, "Choose a model in the leaderboard.");
  find("#focus").replaceChildren(...(choices.length ? choices : [prompt]));
}

function setUpCurves() {
  if (!models.some((model) => model.curve)) return;
  find("#curves").hidden = false;
  subscribe(["choice"], showFocusChoices);
  if (!models.some(hasBothClasses)) {
    find("#curves-status").textContent = "ROC and PR curves need rows of both classes.";
    return;
  }
  for (const figure of document.querySelectorAll("#curves figure")) figure.hidden = false;
  find("#curves-status").textContent =
    "Thin dashed lines show no skill, open marks the operating points, and the dot the slider.";
  find("#log-fpr").addEventListener("change", drawCurves);
  subscribe(["choice", "theme"], drawCurves);
  changes.addEventListener("point", moveSliderPoint);
}
