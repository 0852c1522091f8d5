// What every other script uses. The page joins them into one module, in the order that it lists.
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const [INK, ACCENT, FAINT] = ["#1C2630", "#0072B2", data.explorer.missing];

// Children that are strings become text, never markup.
function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

function drawn(tag, attributes = {}, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

const swatch = (colour) => make("i", { className: "swatch", style: `background: ${colour}` });
const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);
const mean = (numbers) => sum(numbers) / numbers.length;
const counted = (count, word) => `${count.toLocaleString("en")} ${word}${count === 1 ? "" : "s"}`;
const shortened = (text, most) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);

function rounded(number, digits = 3) {
  if (!Number.isFinite(number)) return Number.isNaN(number) ? "" : String(number);
  if (Number.isInteger(number) || Math.abs(number) >= 10 ** digits) return Math.round(number).toLocaleString("en");
  return Math.abs(number) < 1e-4 ? number.toExponential(1) : String(Number(number.toPrecision(digits)));
}

// Round numbers from low to high, three to six of them.
function ticks(low, high) {
  const power = 10 ** Math.floor(Math.log10((high - low) / 3));
  const step = power * [5, 2, 1].find((factor) => (high - low) / (factor * power) >= 2.4);
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, at) => Number(((first + at) * step).toPrecision(10)));
}

function unpack(text, Type = Uint8Array) {
  const letters = atob(text);
  const bytes = new Uint8Array(letters.length);
  for (let at = 0; at < bytes.length; at++) bytes[at] = letters.charCodeAt(at);
  return new Type(bytes.buffer);
}

function save(name, blob) {
  const href = URL.createObjectURL(blob);
  make("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
