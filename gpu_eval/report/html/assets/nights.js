// The best model of each run that the folder has seen.

const DAY = 24 * 3600 * 1000;

function drawNights(metric) {
  const { runs, created, best, gate, changed, values } = everything.nights;
  const { value, low, high } = values[metric];
  const isDated = Date.parse(created.at(-1)) - Date.parse(created[0]) > 2 * DAY;
  const x = isDated ? created : runs;
  const describe = (_, i) =>
    hoverText(
      `Run ${runs[i]}, ${created[i].slice(0, 16).replace("T", " ")} UTC`,
      `${best[i] ?? "no model"}: ${decimal(value[i])}${isKnown(low[i]) ? ` (${span(low[i], high[i])})` : ""}`,
      gate[i] == null ? "no gate" : `gate ${gate[i] ? "passed" : "failed"}`,
      ...(changed[i] ? [changed[i]] : []),
    );
  const text = runs.map(describe);
  const marks = (name, isMarked, marker) => {
    const own = (all) => all.filter((_, i) => isMarked(i));
    return { name, marker, x: own(x), y: own(value), text: own(text), meta: name, mode: "markers", hoverinfo: "text" };
  };
  const marker = markerOf(0, runs.length > MOST_MARKED_STEPS ? 3 : 6);
  const traces = [
    ...bandOf(x, low, high, 0),
    { x, y: value, text, marker, name: "best model", meta: "best", mode: "lines+markers", line: lineOf(0), hoverinfo: "text" },
    marks("gate failed", (i) => gate[i] === false, { symbol: "x", size: 10, color: themed("--bad") }),
    marks("settings changed", (i) => changed[i], { symbol: "circle-open", size: 15, color: themed("--ink") }),
  ];
  const along = isDated ? axis("Date (UTC)", { type: "date" }) : axis("Run", { tickformat: "d", dtick: Math.ceil(runs.length / 10) });
  draw(find("#nights .chart"), traces, along, axis(everything.titles[metric]));
}

function setUpNights() {
  if (!everything.nights || shownLabel) return;
  const select = find("#nights select");
  offerMetrics(select, Object.keys(everything.nights.values), () => drawNights(select.value));
  find("#nights").hidden = false;
  subscribe(["theme"], () => drawNights(select.value));
}
