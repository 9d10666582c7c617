// What the reader is looking at lives in the address, as in #run=frozen&attempt=12&tab=diff&q=NameError.
// Everything else follows from it, so a link, a reload and Back all work, and a live update cannot disturb it.

const VIEW_FIELDS = ["run", "best", "q", "attempt", "tab"];
const NO_PANEL = { attempt: "", tab: "" };

function currentView() {
  const given = new URLSearchParams(location.hash.slice(1));
  return Object.fromEntries(VIEW_FIELDS.map((name) => [name, given.get(name) ?? ""]));
}

function addressWith(changes) {
  const fields = Object.entries({ ...currentView(), ...changes }).filter(([, value]) => value !== "");
  return `#${new URLSearchParams(fields)}`;
}

// Only choosing a run or opening the panel is a step in the history, so that one Back always closes the panel.
function go(changes) {
  const before = currentView();
  const opensPanel = before.attempt === "" && (changes.attempt ?? "") !== "";
  const changesRun = "run" in changes && changes.run !== before.run;
  if (opensPanel || changesRun) history.pushState({ from: addressWith({}) }, "", addressWith(changes));
  else history.replaceState(history.state, "", addressWith(changes));
  if (changesRun) scrollTo(0, 0);
  return render();
}

function closePanel() {
  if (history.state?.from === addressWith(NO_PANEL)) history.back();
  else go(NO_PANEL);
}

// A link names only its run and its target, so that it reads the same whatever else is open.
function link(changes, ...content) {
  const onclick = (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    go(changes);
  };
  return el("a", { href: addressWith({ best: "", q: "", ...NO_PANEL, ...changes }), onclick }, content);
}

function attemptLink(id, text = attemptName(id), tab = "") {
  return link({ attempt: id, tab }, text);
}

function viewOfRun(label) {
  return { run: label, best: "", q: "", ...NO_PANEL };
}
