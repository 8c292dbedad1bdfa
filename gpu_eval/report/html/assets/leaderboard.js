// The sortable, filterable table of models, where the reader chooses what the charts show.

function badges(model) {
  const isBest = !shownLabel && model.rank === 1 && isKnown(model[rankBy]);
  const labels = {
    best: isBest,
    tied: model.tied_with_best && !isBest,
    baseline: model.baseline && !isBest,
    constant: model.constant,
    failed: model.error,
  };
  return Object.keys(labels)
    .filter((label) => labels[label])
    .map((label) => element("span", { class: `badge ${label}`, title: model.error }, label));
}

function modelCell(model) {
  const box = element("input", { type: "checkbox", "aria-label": `Show ${model.model}` });
  box.disabled = !isDetailed(model);
  const parts = [box, swatch(null), nameTag(model.model), ...badges(model)];
  return rowHeader(element("div", { class: "choice" }, ...parts));
}

function metricColumns(metric) {
  const ends = (model) => [model[`${metric}_low`], model[`${metric}_high`]];
  const columns = [
    {
      key: metric,
      title: titleOf(metric),
      descending: !report.lowerIsBetter.includes(metric),
      cell: (model) => cell(decimal(model[metric])),
    },
  ];
  if (models.some((model) => isKnown(ends(model)[0]))) {
    const text = (model) => (isKnown(ends(model)[0]) ? ends(model).map(decimal).join(" to ") : MISSING);
    const title = `${level} interval`;
    columns.push({ title, isText: true, cell: (model) => textCell(element("small", {}, text(model))) });
  }
  if (metric === rankBy && models.length > 1) {
    const scale = scaleOf(models.slice(0, SCALED_ROWS).flatMap((m) => [m[metric], ...ends(m)]));
    columns.push({ cell: (model) => cell(intervalBar(scale, model[metric], ...ends(model))) });
  }
  return columns;
}

function leaderboardColumns() {
  const has = (key) => models.some((model) => isKnown(model[key]));
  const varies = (key) => new Set(models.map((model) => model[key]).filter(isKnown)).size > 1;
  const counts = Object.entries({ rows: "Rows", positives: "Positives" });
  const worst = (part) => ({
    key: `worst_${part}_value`,
    title: `Worst ${part}`,
    isText: true,
    cell: (model) =>
      textCell(decimal(model[`worst_${part}_value`]), " ", element("small", {}, model[`worst_${part}`])),
  });
  return [
    { key: "rank", title: "#", cell: (model) => cell(isKnown(model[rankBy]) ? model.rank : MISSING) },
    { key: "model", title: "Model", isText: true, cell: modelCell },
    ...report.metrics.filter(has).flatMap(metricColumns),
    ...counts
      .filter(([key]) => varies(key))
      .map(([key, title]) => ({ key, title, descending: true, cell: (m) => cell(count(m[key])) })),
    ...["label", "slice"].filter((part) => has(`worst_${part}`)).map(worst),
  ];
}

// Names sort as people read them, and undefined values come last either way.
function sortedModels({ key, descending }) {
  const collator = new Intl.Collator("en", { numeric: true });
  const compare = key === "model" ? collator.compare : (a, b) => (a > b) - (a < b);
  const known = models.filter((model) => isKnown(model[key]));
  known.sort((a, b) => compare(a[key], b[key]) * (descending ? -1 : 1));
  return [...known, ...models.filter((model) => !isKnown(model[key]))];
}

function setUpLeaderboard() {
  const columns = leaderboardColumns();
  const rows = new Map();
  let order = { key: "rank", descending: false };

  function showChoice(row, model) {
    row.querySelector("input").checked = state.chosen.has(model);
    row.querySelector(".swatch").replaceWith(swatch(state.chosen.get(model)));
  }

  function rowOf(model) {
    if (!rows.has(model)) {
      const row = element("tr", {}, ...columns.map((column) => column.cell(model)));
      row.addEventListener("click", () => toggle(model));
      showChoice(row, model);
      rows.set(model, row);
    }
    return rows.get(model);
  }

  function showRows() {
    const wanted = find("#filter").value.trim().toLowerCase();
    const matching = sortedModels(order).filter((m) => m.model.toLowerCase().includes(wanted));
    const shown = matching.slice(0, MOST_TABLE_ROWS);
    find("#leaderboard tbody").replaceChildren(...shown.map(rowOf));
    const limited = models.some((model) => !model.error && !isDetailed(model));
    find("#leaderboard-status").textContent = [
      shown.length < models.length ? `Showing ${count(shown.length)} of ${count(models.length)}.` : "",
      models.some(isDetailed) ? "Choose rows to overlay them below." : "",
      limited ? `This file holds details of the best ${report.detailedModels}.` : "",
    ].join(" ");
    for (const { key, header } of columns) {
      if (key === order.key) header.setAttribute("aria-sort", order.descending ? "descending" : "ascending");
      else header.removeAttribute("aria-sort");
    }
  }

  function sortButton({ key, title, descending = false }) {
    const button = element("button", { type: "button" }, title);
    button.addEventListener("click", () => {
      order = { key, descending: key === order.key ? !order.descending : descending };
      showRows();
    });
    return button;
  }

  for (const column of columns) {
    const title = column.key ? sortButton(column) : column.title;
    column.header = title ? columnHeader(title, column.isText) : cell();
  }
  find("#leaderboard thead").append(element("tr", {}, ...columns.map((column) => column.header)));
  find("#filter").addEventListener("input", showRows);
  find("#clear").addEventListener("click", clearChoice);
  const evaluated = models.filter((model) => !model.error);
  listNotes(find("#leaderboard .notes"), evaluated.map((model) => [model.model, model.notes]));
  subscribe(["choice"], () => rows.forEach(showChoice));
  showRows();
  find("#leaderboard").hidden = false;
}
