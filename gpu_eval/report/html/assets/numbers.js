// Numbers as text, rounded as the terminal rounds them.

const MISSING = "–";
const isKnown = (value) => value != null && !Number.isNaN(value);

// A tie goes to the even neighbour, where Math.round and toFixed would go up.
const roundedToEven = (value) => (Math.abs(value % 1) === 0.5 ? 2 * Math.round(value / 2) : Math.round(value));

const exact = (value) => (isKnown(value) ? String(value).replace("Infinity", "inf") : MISSING);

function decimal(value) {
  if (!isKnown(value)) return MISSING;
  const size = Math.abs(value);
  if (size === Infinity) return exact(value);
  if (size !== 0 && (size < 1e-4 || size >= 1e6)) return value.toExponential(1);
  const mayTie = Number.isInteger(32 * value); // No other double ends in a 5 at the fifth decimal.
  return (mayTie ? roundedToEven(1e4 * value) / 1e4 : value).toFixed(4);
}

// A rare event's rate keeps three digits, however small it is.
const rate = (value) => (value > 0 && value < 0.01 ? exact(Number(value.toPrecision(3))) : decimal(value));
const signed = (value) => (value > 0 ? "+" : "") + decimal(value);
const pValue = (value) => (isKnown(value) && value < 1e-4 ? "<0.0001" : decimal(value));
const span = (low, high, format = decimal) => (isKnown(low) ? `${format(low)} to ${format(high)}` : MISSING);

const WHOLE = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const FRACTIONAL = new Intl.NumberFormat("en", { maximumSignificantDigits: 5 });
const count = (value) => (isKnown(value) ? (value < 1e4 ? FRACTIONAL : WHOLE).format(value) : MISSING);

const SCORE_TYPES = {
  float32: { fractionBits: 23, leastExponent: -126 },
  float16: { fractionBits: 10, leastExponent: -14 },
  bfloat16: { fractionBits: 7, leastExponent: -126 },
};

// A threshold is rounded to the scores' type before it is compared with them.
function asScore(value, type) {
  if (!Object.hasOwn(SCORE_TYPES, type) || !Number.isFinite(value) || !value) return value;
  const { fractionBits, leastExponent } = SCORE_TYPES[type];
  const step = 2 ** (Math.max(Math.floor(Math.log2(Math.abs(value))), leastExponent) - fractionBits);
  return roundedToEven(value / step) * step;
}

// The fewest digits that give the same counts. Counterpart: report/thresholds.py.
function threshold(value, type) {
  if (!Number.isFinite(value)) return exact(value);
  for (let digits = 1; digits <= 9; digits += 1) {
    const short = Number(value.toPrecision(digits));
    if (asScore(short, type) === asScore(value, type)) return exact(short);
  }
  return exact(value);
}

const unpacked = (text) => new Float64Array(Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0)).buffer);

// Maps the values' range onto 0 to 1, after `stretch`.
function scaleOf(values, stretch = (value) => value) {
  const finite = values.filter(Number.isFinite);
  const least = finite.reduce((a, b) => Math.min(a, b), Infinity);
  const most = finite.reduce((a, b) => Math.max(a, b), -Infinity);
  const scale = (value) => (most > least ? (stretch(value) - stretch(least)) / (stretch(most) - stretch(least)) : 0.5);
  return Object.assign(scale, { least, most });
}
