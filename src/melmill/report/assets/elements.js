// Making elements, and writing numbers. Strings always become text nodes, never markup.

function h(name, properties = {}, ...children) {
  const [tag, ...classes] = name.split(".");
  const { style, ...rest } = properties;
  const element = document.createElement(tag);
  if (classes.length) element.className = classes.join(" ");
  Object.assign(element.style, style);
  Object.assign(element, rest);
  element.append(...shown(children));
  return element;
}

function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

// Children may be nested in arrays, and a condition that is false stands for nothing.
const shown = (children) => children.flat(Infinity).filter(Boolean);
const fill = (element, ...children) => element.replaceChildren(...shown(children));
const percent = (share) => `${(100 * share).toFixed(3)}%`;
const whole = (number) => number.toLocaleString("en").replace("-", "−");
const brief = (number) => whole(Number(number.toPrecision(6)));
const counted = (number, noun) => `${whole(number)} ${noun}${number === 1 ? "" : "s"}`;
const shellWord = (text) => (/^[\w./-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`);

function duration(seconds) {
  if (seconds < 120) return `${seconds.toFixed(1)} s`;
  return seconds < 3600 ? `${(seconds / 60).toFixed(1)} min` : `${whole(Number((seconds / 3600).toFixed(1)))} h`;
}

function size(bytes) {
  const power = Math.min(4, Math.floor(Math.log10(Math.max(bytes, 1)) / 3));
  return `${(bytes / 1000 ** power).toFixed(power ? 1 : 0)} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}

// At most about `count` round numbers from `low` to `high`, all multiples of `unit`.
function ticks(low, high, count, unit = 0) {
  const least = Math.max((high - low) / count, unit, 1e-3);
  const steps = [1, 2, 5, 10, 20].map((factor) => factor * 10 ** Math.floor(Math.log10(least)));
  const fits = (step) => !unit || Math.abs(step / unit - Math.round(step / unit)) < 1e-6;
  const step = steps.find((step) => step >= least * 0.999 && fits(step));
  const first = Math.ceil(low / step - 1e-6);
  return Array.from({ length: Math.floor(high / step + 1e-6) - first + 1 }, (_, n) => (first + n) * step);
}
