// The data, and what the reader has chosen. Sections subscribe to the changes that they show.

const FIRST_CHOSEN = 3;

const everything = JSON.parse(find("#data").textContent, (_, value) =>
  value?.infinite ? value.infinite * Infinity : value,
);
// With several labels the page shows their average, or the label that the address names.
const shownLabel = everything.labelViews?.find(({ number }) => location.search === `?label=${number}`);
const report = shownLabel ?? everything;
const { models } = report;
const [rankBy] = report.metrics;
const level = `${Number((100 * report.confidence).toPrecision(6))}%`;
const isDetailed = (model) => model.detail != null;

const state = {
  chosen: new Map(), // From each model to its style, which it keeps while others come and go.
  focus: null, // The chosen model whose threshold is examined.
  point: null, // Where the slider stands on its curve.
};

const changes = new EventTarget();
const announce = (change) => changes.dispatchEvent(new Event(change));
const chosenModels = () => models.filter((model) => state.chosen.has(model));

function subscribe(names, listener) {
  for (const name of names) changes.addEventListener(name, listener);
  listener();
}

function add(model) {
  const taken = new Set(state.chosen.values());
  let style = 0;
  while (taken.has(style)) style += 1;
  state.chosen.set(model, style);
}

function setFocus(model) {
  if (model === state.focus) return;
  state.focus = model;
  announce("focus");
}

function toggle(model) {
  if (!isDetailed(model)) return;
  if (!state.chosen.delete(model)) add(model);
  if (!state.chosen.has(state.focus)) setFocus(chosenModels()[0] ?? null);
  announce("choice");
}

function clearChoice() {
  state.chosen.clear();
  setFocus(null);
  announce("choice");
}

function chooseFirst() {
  models.forEach((model, index) => {
    model.rank = index + 1;
    if (isDetailed(model) && (index < FIRST_CHOSEN || model.baseline)) add(model);
  });
  state.focus = chosenModels()[0] ?? null;
}

// Unpacked on first use. Points without a threshold only shape the line between real ones.
function curveOf(model) {
  if (!model?.curve) return null;
  if (typeof model.curve === "string") {
    const values = unpacked(model.curve);
    const size = values.length / 3;
    const [positives, negatives] = [values[2 * size - 1], values[3 * size - 1]];
    model.curve = Array.from(values.subarray(0, size), (score, index) => {
      const [tp, fp] = [values[size + index], values[2 * size + index]];
      return {
        threshold: score,
        tp,
        fp,
        fn: Math.max(positives - tp, 0),
        tn: Math.max(negatives - fp, 0),
        fpr: fp / negatives,
        recall: tp / positives,
        precision: tp / (tp + fp),
        f1: (2 * tp) / (tp + fp + positives),
      };
    });
  }
  return model.curve;
}
