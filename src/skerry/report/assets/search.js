// The search box and its list of matches, which stays while the reader opens one after another.

const MATCHES_AT_ONCE = 1000;
const TYPING_MILLISECONDS = 150;
const NAMED_ATTEMPT = /^(?:(?:attempt|seed)\s*)?#?(-?\d{1,15})$/i;
const queryBox = document.getElementById("query");
const matchList = document.getElementById("matches");
const searching = { key: null, limit: MATCHES_AT_ONCE, work: null, timer: null, request: null };

// A live update starts no new search, since it would move the list under the reader.
function renderSearch(run, view) {
  if (searching.timer === null && queryBox.value !== view.q) queryBox.value = view.q;
  queryBox.form.hidden = !run?.status;
  const query = run?.status ? view.q.trim() : "";
  const key = query && `${keyOf(run)} ${query}`;
  matchList.hidden = !query;
  if (key === searching.key) return searching.work;
  Object.assign(searching, { key, limit: MATCHES_AT_ONCE });
  searching.request?.abort();
  if (query) update(matchList, namedAttempt(run, query), el("p.note", "Searching…"));
  searching.work = query && listMatches(run, query);
  return searching.work;
}

// The link to an attempt that the query names, as in "12", "#12", "attempt 12" or "seed".
function namedAttempt(run, query) {
  const id = query.toLowerCase() === "seed" ? 0 : Number(query.match(NAMED_ATTEMPT)?.[1]);
  const first = run.last - run.attempt_count + 1;
  if (!(first <= id && id <= run.last)) return null;
  return keyed("named", attemptLink(id, `Open ${attemptName(id, "attempt ")}`));
}

async function listMatches(run, query) {
  searching.request?.abort();
  const { signal } = (searching.request = new AbortController());
  const found = await findMatches(run, query, searching.limit, signal).catch((error) => ({ error }));
  if (signal.aborted) return;
  if (found.error) {
    searching.key = null;  // The next update tries again.
    return update(matchList, el("p.note", `Nothing was searched. ${troubleOf(found.error)}`));
  }
  const more = () => {
    searching.limit += MATCHES_AT_ONCE;
    searching.work = listMatches(run, query);
  };
  const unlisted = found.total - found.matches.length;
  const named = namedAttempt(run, query);
  const amount = plural(found.total, "match", "matches");
  const title = named ? `Found by its number${found.total > 0 ? `, and ${amount} of the text` : ""}` : amount;
  update(matchList,
    el("div.title", el("b", title), el("div.actions", button("Clear", clearSearch))),
    el("p.note", { role: "status" }, found.scope),
    named,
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

// While an attempt is open, the keys scroll it, unless the reader has gone back to the box or to the list.
function stepThroughMatches(event) {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (!step || matchList.hidden || event.target === runPicker) return;
  const stops = [queryBox, ...matchList.querySelectorAll(":scope > a, :scope > button")];
  const at = stops.indexOf(document.activeElement);
  if (at < 0 && !inspector.hidden) return;
  event.preventDefault();
  stops[Math.max(0, at) + step]?.focus();
}

queryBox.oninput = () => {
  clearTimeout(searching.timer);
  searching.timer = setTimeout(takeQuery, TYPING_MILLISECONDS);
};
queryBox.form.onsubmit = async (event) => {
  event.preventDefault();
  searching.key = null;  // A live run may have gone on since the list was made.
  const listed = takeQuery();
  // An attempt that the query names is listed at once.
  if (!matchList.querySelector("a")) await listed;
  if (!matchList.hidden) matchList.querySelector("a")?.click();
};
addEventListener("keydown", stepThroughMatches);
