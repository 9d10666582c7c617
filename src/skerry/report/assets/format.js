// Numbers, times and names as text.

const MISSING = "–";

function number(value, digits = 7) {
  if (value === null || value === undefined) return MISSING;
  const rounded = Number(value.toPrecision(digits));
  // Rounding a whole number would show digits that it does not have.
  if (Math.abs(value) >= 10 ** digits && Math.abs(value) < 1e12) return String(Math.round(value));
  return Math.abs(value) >= 1e12 ? rounded.toExponential() : String(rounded);
}

// This follows `dollars` in errors.py: an amount under a cent keeps two digits.
function dollars(amount) {
  const digits = amount > 0 && amount < 0.01 ? 1 - Math.floor(Math.log10(amount)) : 2;
  const options = { minimumFractionDigits: Math.min(digits, 20), maximumFractionDigits: Math.min(digits, 20) };
  return `$${amount.toLocaleString("en", options)}`.replace(/\.00$/, "");
}

function count(value) {
  return value.toLocaleString("en");
}

function plural(amount, noun, nouns = `${noun}s`) {
  return `${count(amount)} ${amount === 1 ? noun : nouns}`;
}

function percent(share) {
  return `${number(100 * share, 3)}%`;
}

function duration(seconds) {
  if (seconds < 120) return `${seconds < 0.01 ? 0 : number(seconds, 3)} s`;
  return seconds < 7200 ? `${number(seconds / 60, 3)} min` : `${number(seconds / 3600, 3)} h`;
}

function moment(secondsSince1970) {
  return new Date(1000 * secondsSince1970).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "medium" });
}

// Seeds have the ids 0, -1 and so on.
function attemptName(id, prefix = "#") {
  if (id > 0) return `${prefix}${id}`;
  return id === 0 ? "seed" : `seed ${id}`;
}

function sum(values) {
  return values.reduce((total, value) => total + value, 0);
}
