// Drawing the whole page from its data and its address.

const SECTIONS = [
  headline, bestProgram, rejected, drawing, evidence, profile, progress, explanation, cases, descent, lineage, epochs,
  plans, ideas, strategies, agents, grid, front, policyCheck, learning, gains, teaching, errors, spending, time, waits,
  steering, thinning,
];
const ALL_RUNS = "All runs";
const main = document.getElementById("main");
const runPicker = document.getElementById("run");

function thinning({ thinned }) {
  return thinned.length > 0 && el("p.note", `The charts show ${thinned.join("; ")}.`);
}

function hasSeveralRuns() {
  return data.runs.length !== 1 || data.comparisons.length > 0;
}

// Of several runs, none is shown until the reader picks one.
function chosenRun(view) {
  return hasSeveralRuns() ? data.runs.find((run) => run.label === view.run) : data.runs[0];
}

function renderPicker(run) {
  const option = (value, text) => keyed(value, el("option", { value }, text));
  update(runPicker, option("", ALL_RUNS), data.runs.map(({ label }) => option(label, label)));
  if (runPicker.value !== (run?.label ?? "")) runPicker.value = run?.label ?? "";
  runPicker.hidden = !hasSeveralRuns();
}

function unknownRun(run, view) {
  if (view.run === "" || view.run === run?.label) return null;
  const instead = run ? `Its only run is “${run.label}”.` : "These are the runs that it has.";
  return el("p.alert.mild", { role: "alert" }, `This report has no run named “${view.run}”. ${instead}`);
}

function sectionsOf(run) {
  if (!run) return comparisonPage();
  return run.empty ? card("full", run.label, run.empty) : SECTIONS.map((section) => section(run));
}

async function render() {
  const view = currentView();
  const run = chosenRun(view);
  document.title = `${run?.label ?? ALL_RUNS}: Skerry report`;
  renderFreshness(run);
  renderPicker(run);
  update(main, unknownRun(run, view), keyed(run ? keyOf(run) : "", el("div.cards", sectionsOf(run))));
  await Promise.all([drawCharts(), renderSearch(run, view), renderInspector(run, view)]);
  document.body.dataset.ready = "";
}

function onKey(event) {
  if (event.key === "Escape") {
    event.preventDefault();
    if (inspector.hidden) clearSearch();
    else closePanel();
  } else if (event.key === "/" && event.target !== queryBox) {
    event.preventDefault();
    queryBox.focus();
  }
}

runPicker.onchange = () => go(viewOfRun(runPicker.value));
addEventListener("keydown", onKey);
addEventListener("popstate", render);
matchMedia("(prefers-color-scheme: dark)").onchange = render;
render().finally(() => data.live && keepFresh());
