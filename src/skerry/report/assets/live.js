// The page's data, and keeping it fresh under `skerry watch`.

const REFRESH_MILLISECONDS = 2000;
const freshness = document.getElementById("freshness");
let data = JSON.parse(document.getElementById("data").textContent);
let trouble = null;

// Only then may the page say that a run is running.
function isCurrent() {
  return data.live && trouble === null;
}

function renderFreshness(run) {
  freshness.className = trouble === null ? "" : "stale";
  update(freshness, freshnessOf(run));
}

// The header stays in view, so it is where a reader who has scrolled down learns that the run has ended.
function freshnessOf(run) {
  const when = moment(data.at);
  if (!data.live) return `Written ${when}`;
  if (trouble !== null) return `Stale since ${when}: ${trouble}`;
  const shown = run ? [run] : data.runs;
  if (shown.some((one) => one.status?.running || one.starting)) return `Live, as of ${when}`;
  if (!shown.some((one) => one.status)) return `Waiting for a run, as of ${when}`;
  if (!run) return `No run is running, as of ${when}`;
  return [el("b", `Run ${stateOf(run.status)}`), `, as of ${when}`];
}

async function keepFresh() {
  await new Promise((resolve) => setTimeout(resolve, REFRESH_MILLISECONDS));
  try {
    data = await askBriefly("data");
    trouble = null;
  } catch (error) {
    trouble = troubleOf(error);
  }
  // A fault in drawing one update must not end all the later ones.
  render().finally(keepFresh);
}
