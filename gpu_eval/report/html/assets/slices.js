// The heat map of slices. It is a table, so that every value can be read without its colour.

const SLICED_MODELS = 10;

function setUpSlices() {
  const { slices } = report;
  if (!slices) return;
  const select = find("#slices select");

  function showSlices() {
    const metric = select.value;
    const shown = models.filter((m) => isDetailed(m) && (m.rank <= SLICED_MODELS || state.chosen.has(m)));
    const columns = shown.map((model) => slices.values[metric][model.detail]);
    const scale = scaleOf(columns.flat());
    const strength = (value) => (report.lowerIsBetter.includes(metric) ? 1 - scale(value) : scale(value));
    const heatCell = (value) =>
      isKnown(value) ? shade(cell(decimal(value)), strength(value)) : element("td", { class: "empty" }, MISSING);
    const headers = [
      columnHeader("Slice", true),
      columnHeader("Rows"),
      columnHeader("Positives"),
      ...shown.map((model) => columnHeader(nameTag(model.model))),
    ];
    const rows = slices.labels.map((label, index) => [
      rowHeader(nameTag(label)),
      cell(count(slices.rows[index])),
      cell(count(slices.positives[index])),
      ...columns.map((values) => heatCell(values[index])),
    ]);
    find("#slices .scroller").replaceChildren(table(headers, rows));
    find("#slices .muted").textContent = [
      `${titleOf(metric)}, worst slice first; stronger colour is better.`,
      rows.length < slices.total ? `${rows.length} of ${count(slices.total)} slices: ${slices.selection}.` : "",
      models[SLICED_MODELS] ? `The best ${SLICED_MODELS} models and the chosen ones.` : "",
      columns.flat().every(isKnown) ? "" : "A dash is undefined, as where a slice has one class.",
    ].join(" ");
  }

  offerMetrics(select, Object.keys(slices.values), showSlices);
  subscribe(["choice"], showSlices);
  find("#slices").hidden = false;
}
