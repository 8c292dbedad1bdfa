// The slider and its confusion matrix, and the table of operating points.

function setUpSlider() {
  if (!models.some((model) => model.curve)) return;
  const slider = find("#slider");
  let stops = []; // The real points, by ascending threshold.
  let buttons = [];

  function showPoint() {
    const point = stops[slider.valueAsNumber];
    find("#threshold").textContent = exact(point.threshold);
    const totals = { tp: point.tp + point.fn, fp: point.fp + point.tn };
    for (const [key, total] of Object.entries({ ...totals, fn: totals.tp, tn: totals.fp })) {
      find(`#${key}`).textContent = count(point[key]);
      shade(find(`#${key}`).parentElement, point[key] / total);
    }
    for (const key of ["precision", "recall", "f1", "fpr"]) {
      find(`#${key}`).textContent = decimal(point[key]);
    }
    for (const { button, threshold } of buttons) {
      button.setAttribute("aria-pressed", threshold === point.threshold);
    }
    const rates = `precision ${decimal(point.precision)}, recall ${decimal(point.recall)}`;
    slider.setAttribute("aria-valuetext", `${exact(point.threshold)}: ${rates}`);
    state.point = point;
    announce("point");
  }

  function moveTo(threshold) {
    slider.value = stops.findIndex((stop) => stop.threshold === threshold);
    showPoint();
  }

  function ruleButton({ rule, threshold }, index) {
    const symbol = element("span", { "aria-hidden": true }, `${ruleSymbol(index)[1]} `);
    const button = element("button", { type: "button" }, symbol, rule);
    button.disabled = !isKnown(threshold);
    button.addEventListener("click", () => moveTo(threshold));
    return { button, threshold };
  }

  function examine() {
    const model = state.focus;
    find("#explorer").hidden = !model;
    state.point = null;
    if (!model) return;
    stops = curveOf(model).filter((point) => isKnown(point.threshold)).reverse();
    buttons = model.points.map(ruleButton);
    slider.max = stops.length - 1;
    find("#explored").textContent = model.model;
    find("#rules").replaceChildren(...buttons.map(({ button }) => button));
    const met = model.points.filter((point) => isKnown(point.threshold));
    const start = met.find((point) => point.rule === "max_f1") ?? met[0] ?? stops[stops.length >> 1];
    moveTo(start.threshold);
  }

  find("#counted").textContent = report.weighted ? "Weights" : "Rows";
  slider.addEventListener("input", showPoint);
  subscribe(["focus"], examine);
}

function setUpOperatingPoints() {
  if (!models.some((model) => model.points?.length)) return;
  const columns = [
    ["threshold", "Threshold", exact],
    ...["tp", "fp", "fn", "tn"].map((key) => [key, key.toUpperCase(), count]),
    ["precision", "Precision", decimal],
    ["recall", "Recall", decimal],
    ...["fpr", "f1", "mcc"].map((key) => [key, key.toUpperCase(), decimal]),
  ];
  const omitted = report.omittedRules ? ` ${count(report.omittedRules)} more rules are in the saved tables.` : "";
  find("#points .muted").textContent = `Of the chosen models.${omitted}`;
  find("#points").hidden = false;

  subscribe(["choice"], () => {
    const points = chosenModels().flatMap((model) => model.points.map((point) => [model, point]));
    const noted = points.some(([, point]) => point.notes);
    const headers = [
      columnHeader("Model", true),
      columnHeader("Rule", true),
      ...columns.map(([, title]) => columnHeader(title)),
      noted ? columnHeader("Notes", true) : null,
    ];
    const rows = points.map(([model, point]) => [
      rowHeader(nameTag(model.model)),
      textCell(point.rule),
      ...columns.map(([key, , format]) => cell(format(point[key]))),
      noted ? textCell(element("small", {}, point.notes)) : null,
    ]);
    find("#points .scroller").replaceChildren(table(headers, rows));
  });
}
