// What the charts share: the theme, each series' style, and safe text.

const COLOURS = 7;
const DASHES = [[], [7, 3], [2, 2], [9, 3, 2, 3], [12, 5]];
const SYMBOLS = ["circle", "square", "diamond", "triangle-up", "triangle-down"];
const UNIT_RANGE = [-0.02, 1.02];

const themed = (name) => getComputedStyle(document.documentElement).getPropertyValue(name).trim();
const colourOf = (style) => themed(`--series-${style % COLOURS}`);
const dashesOf = (style) => DASHES[style % DASHES.length];
const symbolOf = (style) => SYMBOLS[style % SYMBOLS.length];

// Plotly reads tags and entities in text, links among them.
const plain = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
const hoverText = (...lines) => lines.map(plain).join("<br>");

function lineOf(style) {
  const dash = dashesOf(style).map((length) => `${length}px`).join(",") || "solid";
  return { color: colourOf(style), dash, width: 2 };
}

const markerOf = (style, size) => ({ symbol: symbolOf(style), size, opacity: 1, line: { width: 0 } });

function swatch(style) {
  const [svg, line] = ["svg", "path"].map((tag) =>
    document.createElementNS("http://www.w3.org/2000/svg", tag),
  );
  svg.setAttribute("class", "swatch");
  svg.setAttribute("aria-hidden", true);
  if (style == null) return svg;
  line.setAttribute("d", "M0 5H28");
  line.style.stroke = `var(--series-${style % COLOURS})`;
  line.style.strokeWidth = 2.5;
  line.style.strokeDasharray = dashesOf(style).join(" ");
  svg.append(line);
  return svg;
}

const legendEntry = (style, name) => element("span", {}, swatch(style), nameTag(name));

function guide(x, y, text) {
  const line = { color: themed("--muted"), width: 1, dash: "3px,4px" };
  return { x, y, text, line, meta: "guide", mode: "lines", hoverinfo: "text" };
}

function axis(title, settings = {}) {
  return {
    title: { text: title, standoff: 8, font: { size: 13 } },
    gridcolor: themed("--grid"),
    linecolor: themed("--rule"),
    zeroline: false,
    automargin: true,
    ...settings,
  };
}

const unitAxis = (title) => axis(title, { type: "linear", range: [...UNIT_RANGE] });

// Every tick is written out, so that any zoom has labels.
function logAxis(title, least, most) {
  const range = [Math.log10(least), Math.log10(most)];
  const nticks = Math.max(Math.ceil(range[1] - range[0]), 3); // More would run into each other.
  return axis(title, { type: "log", range, tickformat: ".3~g", nticks });
}

// An interval along a line, where every point has one.
function bandOf(x, low, high, style) {
  const edge = { x, mode: "lines", line: { width: 0 }, hoverinfo: "skip" };
  const fill = { fill: "tonexty", fillcolor: `${colourOf(style)}30` };
  return low.every(isKnown) ? [{ ...edge, y: low }, { ...edge, y: high, ...fill }] : [];
}

// On the page the legend stands beside the chart, but a picture needs its own.
function savePicture(chart) {
  const data = chart.data.map((trace) => ({ ...trace, showlegend: Boolean(trace.name) }));
  const layout = { ...structuredClone(chart.layout), showlegend: true, margin: { l: 60, r: 16, t: 16, b: 50 } };
  const filename = chart.id || chart.closest("section").id;
  Plotly.downloadImage({ data, layout }, { format: "png", width: 900, height: 560, scale: 2, filename });
}

const views = new WeakMap(); // What each chart's axes were last set to.

// The reader's zoom lasts until the axes change. Plotly would go on resetting to the axes that it
// first drew, so other axes get a new plot.
function draw(chart, traces, xaxis, yaxis, onClick) {
  const view = JSON.stringify([xaxis, yaxis].map(({ title, type, range }) => [title.text, type, range]));
  const font = { color: themed("--muted"), family: getComputedStyle(chart).fontFamily, size: 12 };
  const isTouched = matchMedia("(pointer: coarse)").matches;
  const layout = {
    xaxis,
    yaxis,
    font,
    uirevision: view,
    showlegend: false,
    hovermode: "closest",
    dragmode: isTouched ? false : "zoom", // On a touch screen, dragging has to scroll the page.
    margin: { l: 48, r: 8, t: 8, b: 42 },
    paper_bgcolor: themed("--card"),
    plot_bgcolor: themed("--card"),
    hoverlabel: { bgcolor: themed("--card"), font: { ...font, color: themed("--ink") }, align: "left" },
  };
  const save = { name: "save", title: "Save as a picture", icon: Plotly.Icons.camera, click: savePicture };
  const config = {
    displaylogo: false,
    doubleClick: isTouched ? false : "reset", // There, one tap would count as two clicks.
    modeBarButtons: [isTouched ? [save] : ["resetScale2d", save]],
  };
  if (views.get(chart) === view) {
    Plotly.react(chart, traces, layout, config);
    return;
  }
  views.set(chart, view);
  Plotly.newPlot(chart, traces, layout, config);
  if (onClick) chart.on("plotly_click", onClick);
}
