// Building the page. Text only ever becomes a text node, so nothing that a model wrote can be markup.

function el(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes);
  node.append(...children.flat().filter((child) => child || child === 0));
  return node;
}

function button(label, action) {
  return Object.assign(el("button", label), { type: "button", onclick: action });
}

function card(width, title, note, ...content) {
  return el(`section.card.${width}`, el("h2", title), note && el("p", note), ...content);
}

function table(head, rows) {
  const line = (tag, cells) => el("tr", cells.map((cell) => el(tag, cell)));
  return el("table", line("th", head), rows.map((cells) => line("td", cells)));
}

function diffView(text) {
  const kinds = { "+": "span.added", "-": "span.removed", "@": "span.hunk" };
  return el("pre", text.split("\n").map((line) => el(kinds[line[0]] ?? "span", line)));
}

function number(value, digits = 7) {
  if (value === null || value === undefined) return "–";
  return Math.abs(value) >= 1e9 ? value.toExponential(digits - 3) : String(Number(value.toPrecision(digits)));
}

function count(value) {
  return value.toLocaleString("en");
}

function duration(seconds) {
  if (seconds < 120) return `${number(seconds, 3)} s`;
  return seconds < 7200 ? `${number(seconds / 60, 3)} min` : `${number(seconds / 3600, 3)} h`;
}
