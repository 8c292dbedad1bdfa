// Each model's difference from the baseline, with its interval drawn against zero.

const DOMINANCE = { above: "never below", below: "never above", crosses: "crosses", equal: "equal" };

function differenceRow(model, found, scale) {
  const { difference, difference_low: low, difference_high: high, p_adjusted: p } = found;
  const bar = intervalBar(scale, difference, low, high);
  bar.prepend(element("i", { class: "zero", style: `left:${100 * scale(0)}%` }));
  const significant = isKnown(p) && p < 1 - report.confidence;
  const better = difference < 0 === report.lowerIsBetter.includes(find("#differences select").value);
  bar.classList.toggle("unsure", !significant);
  const verdict = !isKnown(p) ? "not tested" : !significant ? "cannot tell" : better ? "better" : "worse";
  return [
    rowHeader(nameTag(model.model)),
    cell(signed(difference)),
    textCell(element("small", {}, isKnown(low) ? `${signed(low)} to ${signed(high)}` : MISSING)),
    cell(bar),
    cell(isKnown(p) && p < 1e-4 ? "< 0.0001" : decimal(p)),
    textCell(verdict),
    textCell(DOMINANCE[found.dominance] ?? MISSING),
  ];
}

function setUpDifferences() {
  const compared = models.filter((model) => model.comparisons && !model.error);
  if (!compared.length) return;
  const shown = compared.slice(0, MOST_TABLE_ROWS);
  const select = find("#differences select");

  function showDifferences() {
    const found = (model) => model.comparisons[select.value];
    const fitted = shown.slice(0, SCALED_ROWS).map(found);
    const ends = fitted.flatMap((f) => [f.difference, f.difference_low, f.difference_high]);
    const scale = scaleOf([0, ...ends]);
    const headers = [
      columnHeader("Model", true),
      columnHeader(`${titleOf(select.value)} difference`),
      columnHeader(`${level} interval`, true),
      cell(),
      columnHeader("p"),
      columnHeader("Verdict", true),
      columnHeader("ROC curve", true),
    ];
    const rows = shown.map((model) => differenceRow(model, found(model), scale));
    find("#differences .scroller").replaceChildren(table(headers, rows));
    listNotes(find("#differences .notes"), shown.map((model) => [model.model, found(model).notes]));
  }

  if (shown.length < compared.length) find("#differences .muted").append(` The best ${shown.length} are shown.`);
  find("#differences h2 bdi").textContent = models.find((model) => model.baseline).model;
  offerMetrics(select, report.metrics.filter((metric) => metric in shown[0].comparisons), showDifferences);
  showDifferences();
  find("#differences").hidden = false;
}
