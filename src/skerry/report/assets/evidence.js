// What vouches for the best program. `skerry export --summary` writes the same.

function evidence({ result }) {
  if (!result?.evidence.attempt) return null;
  const { figures, changes, compared, not_compared, machine, how, command } = result.evidence;
  const rows = figures.map((figure) => figure.slice(0, 4));
  return card("full", "Evidence", null,
    el("ul.facts", changes.map(changedFile)),
    wideTable(["*", ">before", ">after", "*change"], rows),
    el("div.multiples", sentenceList("Compared", compared), sentenceList("Not compared", not_compared)),
    el("p.note", machine ? `Measured on ${machine}.` : "The run has not stored its machine."),
    el("h3", "To repeat it"),
    el("p.note", how),
    el("pre", command));
}

function changedFile([name, definitions, added, removed]) {
  return el("li", el("b", name), ` (+${added}, -${removed})`, definitions.length > 0 && `: ${definitions.join(", ")}`);
}

function sentenceList(title, sentences) {
  return sentences.length > 0 && el("div", el("h3", title), el("ul.facts", sentences.map((one) => el("li", one))));
}

function profile({ result }) {
  const rows = result?.evidence.profile ?? [];
  if (!rows.length) return null;
  const note = "Each function's own share of the benchmark's time, with its library calls. A dash means that it is not listed.";
  return card("full", "Profile", note, table(["*function", ">before", ">after"], rows));
}
