// The slider and its confusion matrix, and the table of operating points.

function setUpSlider() {
  if (!models.some((model) => model.curve)) return;
  const [slider, kind, field] = ["#slider", "#aim-kind", "#aim"].map(find);
  let stops = []; // The real points, by ascending threshold.
  let buttons = [];
  let aim = { rule: "max_f1" }; // It outlasts a change of model, so that models compare alike.

  function showPoint() {
    const point = stops[slider.valueAsNumber];
    const shown = threshold(point.threshold, state.focus.scoreType);
    find("#threshold").textContent = shown;
    const totals = { tp: point.tp + point.fn, fp: point.fp + point.tn };
    for (const [key, total] of Object.entries({ ...totals, fn: totals.tp, tn: totals.fp })) {
      find(`#${key}`).textContent = count(point[key]);
      shade(find(`#${key}`).parentElement, point[key] / total);
    }
    for (const key of ["precision", "recall", "f1", "fpr"]) {
      find(`#${key}`).textContent = rate(point[key]);
    }
    for (const { button, own } of buttons) {
      button.setAttribute("aria-pressed", own.threshold === point.threshold && (aim.rule ?? own.rule) === own.rule);
    }
    const rates = `precision ${rate(point.precision)}, recall ${rate(point.recall)}`;
    slider.setAttribute("aria-valuetext", `${shown}: ${rates}`);
    state.point = point;
    announce("point");
  }

  function aimAt(wanted, remark = "") {
    aim = wanted;
    if (!aim.isTyped) field.value = "";
    const found = aim.isTyped && !isPossible(aim) ? null : aimedAt(aim, state.focus, stops);
    find("#aim-remark").textContent = aim.isTyped ? remarkOn(aim, state.focus, stops, found) : found ? "" : remark;
    if (found) slider.value = stops.indexOf(found);
    showPoint();
  }

  function aimAtTyped() {
    if (field.value.trim()) aimAt({ kind: kind.value, value: typedNumber(field.value), isTyped: true });
    else find("#aim-remark").textContent = "";
  }

  function ruleButton(own, index) {
    const symbol = element("span", { "aria-hidden": true }, `${ruleSymbol(index)[1]} `);
    const button = element("button", { type: "button" }, symbol, own.rule);
    button.disabled = !isKnown(own.threshold);
    button.addEventListener("click", () => aimAt({ rule: own.rule }));
    return { button, own };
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
    const met = model.points.find((point) => isKnown(point.threshold));
    slider.value = met ? stops.findIndex((stop) => stop.threshold === met.threshold) : stops.length >> 1;
    if (aim.rule && !model.points.some(({ rule }) => rule === aim.rule)) aim = { rule: met?.rule ?? aim.rule };
    aimAt(aim, aim.rule && model.points.length ? `This model has no threshold for ${aim.rule}.` : "");
  }

  find("#counted").textContent = report.weighted ? "Weights" : "Rows";
  slider.addEventListener("input", () => {
    aim = { kind: "fpr", value: stops[slider.valueAsNumber].fpr };
    field.value = find("#aim-remark").textContent = "";
    showPoint();
  });
  field.addEventListener("input", aimAtTyped);
  kind.addEventListener("change", aimAtTyped);
  subscribe(["focus"], examine);
}

function setUpOperatingPoints() {
  if (!models.some((model) => model.points?.length)) return;
  const columns = [
    ...["tp", "fp", "fn", "tn"].map((key) => [key, key.toUpperCase(), count]),
    ["precision", "Precision", rate],
    ["recall", "Recall", rate],
    ...["fpr", "f1", "mcc"].map((key) => [key, key.toUpperCase(), rate]),
  ];
  const interval = (point, key) =>
    isKnown(point[`${key}_low`]) ? element("small", { class: "below" }, span(...endsOf(point, key), rate)) : null;
  const omitted = report.omittedRules ? ` ${count(report.omittedRules)} more rules are in the saved tables.` : "";
  find("#points .muted").textContent = `Of the chosen models.${omitted}`;
  find("#points").hidden = false;

  subscribe(["choice"], () => {
    const points = chosenModels().flatMap((model) => model.points.map((point) => [model, point]));
    const noted = points.some(([, point]) => point.notes);
    const headers = [
      columnHeader("Model", true, true),
      columnHeader("Rule", true),
      columnHeader("Threshold"),
      ...columns.map(([, title]) => columnHeader(title)),
      noted ? columnHeader("Notes", true) : null,
    ];
    const rows = points.map(([model, point]) => [
      rowHeader(nameTag(model.model)),
      textCell(point.rule),
      cell(threshold(point.threshold, model.scoreType)),
      ...columns.map(([key, , format]) => cell(format(point[key]), interval(point, key))),
      noted ? textCell(small(point.notes)) : null,
    ]);
    find("#points .scroller").replaceChildren(table(headers, rows));
  });
}
