// The search box and its list of matches, which stays while the reader opens one after another.

const MATCHES_AT_ONCE = 1000;
const TYPING_MILLISECONDS = 150;
const queryBox = document.getElementById("query");
const matchList = document.getElementById("matches");
const searching = { key: null, limit: MATCHES_AT_ONCE, work: null, timer: null };

// A live update starts no new search, since it would move the list under the reader.
function renderSearch(run, view) {
  if (searching.timer === null && queryBox.value !== view.q) queryBox.value = view.q;
  queryBox.form.hidden = !run?.status;
  const query = run?.status ? view.q.trim() : "";
  const key = query && JSON.stringify([run.label, query]);
  matchList.hidden = !query;
  if (key !== searching.key) {
    Object.assign(searching, { key, limit: MATCHES_AT_ONCE });
    update(matchList, el("p.note", "Searching…"));
    searching.work = query && listMatches(run, query);
  }
  return searching.work;
}

async function listMatches(run, query) {
  const { key, limit } = searching;
  const found = await findMatches(run, query, limit).catch(() => null);
  if (searching.key !== key) return;
  if (!found) {
    searching.key = null;  // The next update tries again.
    return update(matchList, el("p.note", "skerry watch does not answer, so nothing was searched."));
  }
  const more = () => {
    searching.limit += MATCHES_AT_ONCE;
    searching.work = listMatches(run, query);
  };
  const unlisted = found.total - found.matches.length;
  const id = /^#?\d{1,15}$/.test(query) ? Number(query.replace("#", "")) : null;
  update(matchList,
    id !== null && id <= run.last && keyed("numbered", attemptLink(id, `Open attempt ${id}`)),
    el("div.title", el("b", plural(found.total, "match", "matches")), el("div.actions", button("Clear", clearSearch))),
    el("p.note", { role: "status" }, found.scope),
    found.matches.map((match) => matchRow(match, query)),
    unlisted > 0 && button(`Show more of the other ${count(unlisted)}`, more));
}

function matchRow(match, query) {
  const tab = Object.keys(TABS).find((name) => TABS[name] === match.field) ?? "";
  return keyed(match.id, link({ attempt: match.id, tab },
    el("span.row", el("b", attemptName(match.id)), scoreOrOutcome(match), el("span.soft", `in its ${tab || match.field}`)),
    el("code", highlighted(match.context, query))));
}

function highlighted(text, query) {
  const at = text.toLowerCase().indexOf(query.toLowerCase());
  if (at < 0) return text;
  return [text.slice(0, at), el("mark", text.slice(at, at + query.length)), text.slice(at + query.length)];
}

function takeQuery() {
  clearTimeout(searching.timer);
  searching.timer = null;
  return go({ q: queryBox.value });
}

function clearSearch() {
  queryBox.value = "";
  queryBox.blur();
  takeQuery();
}

// An open attempt has the focus, so the step is then taken from that attempt's row.
function stepThroughMatches(event) {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (!step || matchList.hidden || event.target === runPicker) return;
  event.preventDefault();
  const stops = [queryBox, ...matchList.querySelectorAll(":scope > a, :scope > button")];
  const openRow = stops.find((stop) => stop.dataset.key === currentView().attempt);
  const from = stops.includes(document.activeElement) ? document.activeElement : openRow ?? queryBox;
  stops[stops.indexOf(from) + step]?.focus();
}

queryBox.oninput = () => {
  clearTimeout(searching.timer);
  searching.timer = setTimeout(takeQuery, TYPING_MILLISECONDS);
};
queryBox.form.onsubmit = async (event) => {
  event.preventDefault();
  await takeQuery();
  matchList.querySelector("a")?.click();
};
addEventListener("keydown", stepThroughMatches);
