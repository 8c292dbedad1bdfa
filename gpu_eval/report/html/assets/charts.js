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

const unitAxis = (title) => axis(title, { range: [...UNIT_RANGE] });

// The reader's zoom lasts until `view` changes.
function draw(chart, traces, xaxis, yaxis, view = "fixed") {
  const font = { color: themed("--muted"), family: getComputedStyle(chart).fontFamily, size: 12 };
  const layout = {
    xaxis,
    yaxis,
    font,
    uirevision: view,
    showlegend: false,
    hovermode: "closest",
    // On a touch screen, dragging has to scroll the page.
    dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom",
    margin: { l: 48, r: 8, t: 8, b: 42 },
    paper_bgcolor: themed("--card"),
    plot_bgcolor: themed("--card"),
    hoverlabel: { bgcolor: themed("--card"), font: { ...font, color: themed("--ink") }, align: "left" },
  };
  const config = { displaylogo: false, modeBarButtons: [["resetScale2d", "toImage"]] };
  Plotly.react(chart, traces, layout, config);
}
