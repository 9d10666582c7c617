// The page's data, and keeping it fresh under `skerry watch`.

const REFRESH_MILLISECONDS = 2000;
const freshness = document.getElementById("freshness");
let data = JSON.parse(document.getElementById("data").textContent);
let serverAnswers = data.live;

// Only then may the page say that a run is running.
function isCurrent() {
  return serverAnswers;
}

function renderFreshness() {
  const state = isCurrent() ? "Live, as of" : "Written";
  const isStale = data.live && !isCurrent();
  freshness.className = isStale ? "stale" : "";
  update(freshness, isStale ? `Stale since ${moment(data.at)}: skerry watch does not answer` : `${state} ${moment(data.at)}`);
}

async function keepFresh() {
  await new Promise((resolve) => setTimeout(resolve, REFRESH_MILLISECONDS));
  const fresh = await askBriefly("data").catch(() => null);
  serverAnswers = fresh !== null;
  data = fresh ?? data;
  // A fault in drawing one update must not end all the later ones.
  render().finally(keepFresh);
}
