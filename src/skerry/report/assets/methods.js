// Sections for what only some search methods leave behind.

function epochName({ number, final }) {
  return final ? "the final evaluation" : `epoch ${number}`;
}

function epochs({ epochs, objective, status, result, last }) {
  if (!status.epoch) return null;
  const span = (first, last) => (first > last ? MISSING : `${count(first)} to ${count(last)}`);
  const rows = epochs.map((one) => [String(one.number), span(one.first, one.last), attemptLink(one.best), number(one.score)]);
  const current = status.epoch.final ? "final evaluation" : `${status.epoch.number}, the latest`;
  rows.push([current, span(objective.after + 1, last), result && attemptLink(result.id), number(result?.score)]);
  const { opponents, code } = objective;
  const calls = status.epoch.oracle_calls;
  return card("full", "Epochs", "Each epoch has its own objective, so these scores cannot be compared.",
    table(["epoch", "attempts", "best", ">its score then"], rows),
    opponents.length > 0
      && el("p.row", `Opponents in ${epochName(status.epoch)}:`, opponents.map((id) => attemptLink(id))),
    calls > 0 && el("p", `The oracle was asked ${plural(calls, "time")}.`),
    code && el("details", el("summary", `The ${status.epoch.objective} of ${epochName(status.epoch)}`), el("pre", code)));
}

function plans({ plans }) {
  if (!plans.length) return null;
  const islands = [...Map.groupBy(plans, (plan) => plan.island)];
  const trees = islands.map(([island, own]) => keyed(island, el("div",
    islands.length > 1 && el("h3", `Island ${island}`),
    planTree(own))));
  return card("full", "Plans", "The latest plans, each below the one whose program it changes.", trees);
}

function planTree(plans) {
  const ids = new Set(plans.map((plan) => plan.id));
  const children = Map.groupBy(plans, (plan) => (ids.has(plan.parent) ? plan.parent : null));
  const below = (id, depth) => (children.get(id) ?? []).flatMap((plan) => [[plan, depth], ...below(plan.id, depth + 1)]);
  const ordered = below(null, 0);
  const rows = ordered.map(([plan, depth]) => [
    el("div.branch", { style: `--depth: ${depth}` }, `${plan.id}. ${plan.action}`),
    planState(plan),
    plan.parent === null ? MISSING : count(plan.tries),
    bestTry(plan),
  ]);
  return table(["*plan", "state", ">attempts", "best"], rows, ordered.map(([plan]) => plan.id));
}

function planState({ parent, deleted, ended }) {
  if (parent === null) return "start";
  if (deleted) return "deleted";
  return ended ? "ended" : "open";
}

function bestTry({ best }) {
  return best ? [attemptLink(best.id), ` ${scoreOrOutcome(best)}`] : MISSING;
}

function ideas({ ideas }) {
  if (!ideas.length) return null;
  const rows = ideas.map((one) => [
    [`${one.number}. ${one.idea}`, one.queries.length > 0 && el("div.soft", `Searched for: ${one.queries.join("; ")}`)],
    count(one.tries),
    bestTry(one),
  ]);
  const list = table(["*idea", ">attempts", "best"], rows, ideas.map((one) => one.number));
  return card("full", "Ideas", "The latest ideas that research chose to code.", list);
}

function strategies({ strategies }) {
  if (!strategies.length) return null;
  const current = strategies.findLast((one) => !one.fault);
  const stateOf = (one) => (one.fault ? `withdrawn, because ${one.fault}` : one === current ? "in use" : "replaced");
  const folded = strategies.map((one) => keyed(one.number,
    el("details", el("summary", `Strategy ${one.number}: ${stateOf(one)}`), el("pre", one.source))));
  return card("full", "Selection strategies", "The latest that the model wrote.", folded);
}

function agents({ sessions, notes }) {
  if (!sessions.length) return null;
  const rows = sessions.map((one) => [
    String(one.number), count(one.tries), bestTry(one), attemptLink(one.last, "Read the transcript", "reply"),
  ]);
  const folded = notes.map(([name, text]) => keyed(name, el("details", el("summary", name), el("pre", text))));
  return card("full", "Agent sessions", "The latest runs of the agent's command.",
    table(["session", ">attempts", "best", "transcript"], rows, sessions.map((one) => one.number)),
    notes.length > 0 && [el("h3", "The latest notes"), folded]);
}
