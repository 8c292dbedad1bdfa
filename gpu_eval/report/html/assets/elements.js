// Building blocks of the page. Users' text only ever enters it as text nodes.

const MISSING = "–";
const MOST_TABLE_ROWS = 500;
const SCALED_ROWS = 20; // Intervals are drawn to fit these, or the worst model would dwarf them.
const MOST_NOTES = 5;

const find = (selector) => document.querySelector(selector);
const titleOf = (metric) => report.titles[metric];
const clamped = (share) => Math.min(Math.max(share, 0), 1);
const isKnown = (value) => value != null && !Number.isNaN(value);

function element(tag, attributes = {}, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (value != null) node.setAttribute(name, value);
  }
  node.append(...children.filter((child) => child != null));
  return node;
}

const nameTag = (name) => element("bdi", { class: "name" }, name);
const cell = (...children) => element("td", {}, ...children);
const textCell = (...children) => element("td", { class: "text" }, ...children);
const rowHeader = (...children) => element("th", { scope: "row", class: "text" }, ...children);
const columnHeader = (title, isText) =>
  element("th", { scope: "col", class: isText ? "text" : null }, title);

function table(headers, rows) {
  const body = element("tbody", {}, ...rows.map((cells) => element("tr", {}, ...cells)));
  return element("table", {}, element("thead", {}, element("tr", {}, ...headers)), body);
}

function decimal(value) {
  if (!isKnown(value)) return MISSING;
  const size = Math.abs(value);
  if (size === Infinity) return exact(value);
  return size === 0 || (size >= 1e-4 && size < 1e6) ? value.toFixed(4) : value.toExponential(1);
}

const signed = (value) => (value > 0 ? "+" : "") + decimal(value);

// Every digit, so that a threshold copied from the page gives the same counts.
const exact = (value) => (isKnown(value) ? String(value).replace("Infinity", "inf") : MISSING);

const WHOLE = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const FRACTIONAL = new Intl.NumberFormat("en", { maximumSignificantDigits: 5 });
const count = (value) => (isKnown(value) ? (value < 1e4 ? FRACTIONAL : WHOLE).format(value) : MISSING);

// Maps the values' range onto 0 to 1.
function scaleOf(values) {
  const finite = values.filter(Number.isFinite);
  const least = finite.reduce((a, b) => Math.min(a, b), Infinity);
  const most = finite.reduce((a, b) => Math.max(a, b), -Infinity);
  return (value) => (most > least ? (value - least) / (most - least) : 0.5);
}

// An estimate and its interval, drawn. The numbers stand beside it, so screen readers skip it.
function intervalBar(scale, value, low, high) {
  const at = (position) => `${100 * clamped(scale(position))}%`;
  const bar = element("div", { class: "interval", "aria-hidden": true });
  if (!isKnown(value)) return bar;
  if (scale(value) !== clamped(scale(value))) {
    bar.append(element("i", { class: "beyond", style: `left:${at(value)}` }, scale(value) < 0 ? "«" : "»"));
    return bar;
  }
  if (isKnown(low)) {
    bar.append(element("i", { class: "span", style: `left:${at(low)};right:calc(100% - ${at(high)})` }));
  }
  bar.append(element("i", { class: "dot", style: `left:${at(value)}` }));
  return bar;
}

function shade(node, share) {
  node.classList.add("heat");
  node.style.setProperty("--share", clamped(share || 0));
  return node;
}

function offerMetrics(select, metrics, onChange) {
  select.append(...metrics.map((metric) => element("option", { value: metric }, titleOf(metric))));
  select.hidden = metrics.length < 2;
  select.addEventListener("change", onChange);
}

// Each distinct note once, with whom it concerns. `notes` holds [name, note] pairs.
function listNotes(list, notes) {
  const subjects = new Map();
  for (const [name, note] of notes.filter(([, note]) => note)) {
    if (!subjects.has(note)) subjects.set(note, []);
    subjects.get(note).push(name);
  }
  const lines = [...subjects].slice(0, MOST_NOTES).map(([note, names]) => {
    const others = names.length > 3 ? ` and ${count(names.length - 3)} more` : "";
    return `${names.slice(0, 3).join(", ")}${others}: ${note}.`;
  });
  if (subjects.size > MOST_NOTES) lines.push("The other notes are in the saved tables.");
  list.replaceChildren(...lines.map((line) => element("li", {}, line)));
}
