const REFRESH_MILLISECONDS = 3000;
const main = document.getElementById("main");
const runPicker = document.getElementById("run");
let data = JSON.parse(document.getElementById("data").textContent);
const live = data.live;

function currentRun() {
  return data.runs[runPicker.value || 0];
}

async function render() {
  const chosen = runPicker.value || 0;
  runPicker.replaceChildren(...data.runs.map((run, index) => new Option(run.label, index)));
  runPicker.value = chosen;
  runPicker.hidden = data.runs.length < 2;
  const run = currentRun();
  const sections = run.empty
    ? [card("full", run.label, run.empty)]
    : [headline, progress, drawing, epochs, ancestry, lineage, grid, front, health, outcomes, troubles].map((section) => section(run));
  document.title = `${run.label}: Skerry report`;
  main.querySelectorAll(".chart").forEach((node) => Plotly.purge(node));
  main.replaceChildren(...[comparison(data.curves), ...sections].filter(Boolean));
  await drawCharts();
  document.body.dataset.ready = "";
}

function version({ runs }) {
  return JSON.stringify(runs.map((run) => [run.label, run.status]));
}

async function refresh() {
  const fresh = await fetch("data").then((answer) => answer.json()).catch(() => data);
  // Redrawing would take the page from under a reader's pointer or selection.
  const busy = main.querySelector(".chart:hover, .steps:hover") || !getSelection().isCollapsed;
  if (version(fresh) !== version(data) && !busy) {
    data = fresh;
    await render();
  }
  setTimeout(refresh, REFRESH_MILLISECONDS);
}

runPicker.onchange = () => {
  closeOverlays();
  render();
};
document.getElementById("query").oninput = (event) => search(event.target.value);
document.getElementById("search").onsubmit = (event) => {
  event.preventDefault();
  matches.querySelector("button")?.click();
};
document.addEventListener("keydown", (event) => event.key === "Escape" && closeOverlays());
matchMedia("(prefers-color-scheme: dark)").onchange = render;
render().then(() => live && setTimeout(refresh, REFRESH_MILLISECONDS));
