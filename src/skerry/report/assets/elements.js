// Building blocks of the page. Text only ever becomes a text node, so nothing that a model wrote can be markup.

// `el("p.soft", { title: "…" }, "text", child)`. The attributes are optional, and an empty child is left out.
function el(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  if (classes.length) node.className = classes.join(" ");
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name === "onclick") node.onclick = value;
    else node.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity).filter(Boolean)) node.append(child);
  return node;
}

// A live update keeps an element that has the same key, wherever it moves among its siblings.
function keyed(key, node) {
  node.dataset.key = key;
  return node;
}

function button(label, onclick, style = "") {
  return el(`button.button${style}`, { type: "button", onclick }, label);
}

function card(width, title, note, ...content) {
  return keyed(title, el(`section.card.${width}`, el("h2", title), note && el("p.note", note), content));
}

function tag(text, style = "") {
  return el(`span.tag${style}`, text);
}

// A column whose name begins with ">" holds numbers, "*" prose, and anything else, such as a space, short text.
function table(head, rows, keys = []) {
  const styles = head.map((name) => ({ ">": ".numeric", "*": ".prose" })[name[0]] ?? "");
  const names = head.map((name) => name.replace(/^[>* ]/, ""));
  const cell = (content, at) => el(`td${styles[at]}`, { "data-name": names[at] }, content);
  const body = rows.map((cells, at) => keyed(keys[at] ?? at, el("tr", cells.map(cell))));
  const headings = el("tr", names.map((name, at) => el(`th${styles[at]}`, name)));
  return el("div.scrolls", el("table", el("thead", headings), el("tbody", body)));
}

// On a narrow screen each row of this table becomes a paragraph of named figures, so that none lies off the screen.
function wideTable(head, rows, keys) {
  const node = table(head, rows, keys);
  node.classList.add("wide");
  return node;
}

function tabList(names, chosen, choose) {
  const tab = (name) => el("button", { role: "tab", "aria-selected": name === chosen, onclick: () => choose(name) }, name);
  return el("div.tabs", { role: "tablist" }, names.map((name) => keyed(name, tab(name))));
}

// Each part is [label, amount, colour]. What they leave of the whole stays empty.
function meter(parts, whole = sum(parts.map(([, amount]) => amount))) {
  const piece = ([title, amount, colour]) =>
    el("span", { title, style: `width: ${(100 * amount) / whole}%; background: ${colour}` });
  const description = parts.map(([title]) => title).join(", ");
  return el("div.meter", { role: "img", "aria-label": description }, whole > 0 && parts.map(piece));
}

function legend(entries) {
  const entry = ([text, colour]) => el("span", el("i", { style: `background: ${colour}` }), text);
  return el("div.key", entries.map(entry));
}

function change(before, after, direction) {
  if (before === null || after === null || before === after) return null;
  const isGain = after > before === (direction === "maximize");
  return el(isGain ? "span.gain" : "span.loss", `${after > before ? "+" : ""}${number(after - before, 3)}`);
}
