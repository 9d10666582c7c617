// How the search went: its scores, the winner's descent, the population and the learner.

const HEALTH = {
  reward: "Mean reward",
  new_share: "Share of new behaviour",
  negligible_share: "Share of negligible changes",
  entropy: "Entropy, nats a token",
  kl: "KL from the base model",
  clipped: "Share of tokens clipped",
  mismatch: "Sampler-trainer mismatch",
};
const MAX_RECORD_MARKERS = 200;

function progress(run) {
  if (!run.records.length) return null;
  const scored = run.attempts.filter((one) => one.score !== null);
  const dots = attemptPoints(scored, (one) => one.score, "attempts", { size: 5, color: colour("accent"), opacity: 0.4 });
  const layout = {
    showlegend: true,
    xaxis: { title: "attempt", anchor: "y2", ...wholeTicks(run.last) },
    yaxis: { title: "score", domain: [0.12, 1], range: scoreRange(run, scored) },
    yaxis2: { domain: [0, 0.09], range: [-0.6, 1.6], visible: false, fixedrange: true },
  };
  const notes = [
    "Click a point to open it.",
    el("span.for-mouse", " Drag to zoom. Double-click to zoom out, or to see the outliers."),
    run.status.epoch && " Only programs with a score in the latest epoch are shown.",
    run.attempts.length < run.attempt_count
      && ` The points are ${count(run.attempts.length)} of ${count(run.attempt_count)} attempts; the line covers all.`,
  ];
  return card("full", "Best so far", notes, chart(340, [dots, ...recordTraces(run), ...stripTraces(run)], layout));
}

function wholeTicks(last) {
  return last < 8 ? { dtick: 1 } : {};
}

function recordTraces({ records, last, result }) {
  const steps = stepTrace(records, last, { width: 2.5, color: colour("gold") });
  const line = { ...steps, name: "best so far", hoverinfo: "skip" };
  const gains = records.slice(-MAX_RECORD_MARKERS).filter(([id]) => id > 0);
  const points = gains.map(([id, score]) => ({ id, score, operator: id === result.id ? "the best" : "a record" }));
  const marker = { size: points.map(({ id }) => (id === result.id ? 12 : 7)), color: colour("gold"), opacity: 1 };
  return [line, { ...attemptPoints(points, (one) => one.score, "records", marker), showlegend: false }];
}

// What has no score goes in a strip below the scores.
function stripTraces({ attempts, updates }) {
  const unscored = attempts.filter((one) => one.score === null && one.outcome !== "ok");
  const failures = attemptPoints(unscored, () => 0, "no score", { size: 4, opacity: 0.5, color: colour("soft") });
  const versions = {
    name: "adapter updates",
    mode: "markers",
    marker: { symbol: "triangle-up", size: 7, color: colour("good") },
    x: updates.map((one) => one.at),
    y: updates.map(() => 1),
    text: updates.map((one) => `policy v${one.version}`),
    hoverinfo: "text",
  };
  return [failures, versions].map((trace) => ({ ...trace, yaxis: "y2" }));
}

// A few terrible scores would flatten all the rest.
function scoreRange({ records, status }, scored) {
  const best = records.at(-1)[1];
  const gaps = scored.map((one) => Math.abs(one.score - best)).sort((a, b) => a - b);
  const reach = Math.max(1.5 * (gaps[Math.floor(0.6 * gaps.length)] ?? 0), 1.3 * Math.abs(records[0][1] - best));
  if (!reach || !Number.isFinite(reach)) return undefined;
  return status.direction === "maximize" ? [best - reach, best + reach / 15] : [best - reach / 15, best + reach];
}

// The winner comes first, because a list that scrolls would pass off its last visible step as the result.
function descent({ ancestry, generations, status }) {
  if (ancestry.length < 2) return null;
  const steps = ancestry.map((step, at) => descentStep(step, ancestry[at - 1], status.direction));
  steps.at(-1).firstChild.append(tag("the best", ".gold"));
  const skipped = generations - ancestry.length;
  if (skipped > 0) steps.splice(1, 0, el("li.soft", `${plural(skipped, "earlier step is", "earlier steps are")} left out.`));
  const note = `${plural(generations - 1, "change")}, from the best program back to the first.`;
  return card("half", "How the winner came about", note, el("ol.steps", { tabindex: 0 }, steps.reverse()));
}

function descentStep(step, before, direction) {
  const followsOn = before !== undefined && before.id === step.parents[0];
  return keyed(step.id, el("li",
    el("div.row",
      attemptLink(step.id),
      step.score !== null && el("b", number(step.score)),
      followsOn && change(before.score, step.score, direction),
      step.id > 0 && el("span.soft", `${step.operator}, island ${step.island}`)),
    step.diff && diffView(step.diff)));
}

function lineage(run) {
  const born = run.attempts.filter((one) => one.score !== null && one.island !== null);
  if (new Set(born.map((one) => one.island)).size < 2) return null;
  // Multiples of the golden ratio spread the programs evenly over their island's lane.
  const lane = (one) => one.island + (((one.id * 0.618) % 1) - 0.5) * 0.5;
  const moves = (kind) => run.moves
    .filter((move) => move.kind === kind)
    .map((move) => [[move.attempt, move.origin], [move.attempt, move.destination]]);
  const ancestors = run.ancestry.filter((step) => step.island !== null).map((step) => ({ outcome: "ok", ...step }));
  const line = attemptPoints(ancestors, lane, "the winner's line", { size: 9, color: colour("gold") });
  const traces = [
    segments(moves("migration"), "migration", { width: 1, dash: "dot", color: colour("soft") }),
    segments(moves("reset"), "reset", { width: 1.5, dash: "dash", color: colour("bad") }),
    attemptPoints(born, lane, "programs", { size: 5, opacity: 0.45, color: colour("accent") }),
    { ...line, mode: "lines+markers", line: { color: colour("gold") } },
  ];
  const xaxis = { title: "attempt", ...wholeTicks(run.last) };
  const plot = chart(420, traces, { showlegend: true, xaxis, yaxis: { title: "island", dtick: 1 } });
  const note = "Where programs were born, and how they moved.";
  return card(run.ancestry.length > 1 ? "half" : "full", "Lineage by island", note, plot);
}

function grid({ grid, status }) {
  if (!grid) return null;
  const places = [...Array(grid.bins).keys()];
  const cellAt = new Map(grid.cells.map((cell) => [`${cell.x} ${cell.y}`, cell]));
  const rows = (field) => places.map((y) => places.map((x) => cellAt.get(`${x} ${y}`)?.[field] ?? null));
  const cells = {
    type: "heatmap",
    z: rows("score"),
    customdata: rows("id"),
    xgap: 2,
    ygap: 2,
    colorscale: "Viridis",
    reversescale: status.direction === "minimize",
    colorbar: { thickness: 10, outlinewidth: 0 },
    hoverongaps: false,
    hovertemplate: "#%{customdata}: %{z}<extra></extra>",
  };
  const [xaxis, yaxis] = grid.axes.map((name) => ({ title: name && `${name} (bin)`, showgrid: false }));
  const note = "The best score in each cell, on any island. Brighter is better.";
  return card("full", "MAP-Elites grid", note, chart(360, [cells], { xaxis, yaxis }));
}

function front({ front }) {
  if (!front) return null;
  const column = (index) => front.points.map((point) => point[index]);
  const points = {
    mode: "markers",
    customdata: column(0),
    x: column(1),
    y: column(2),
    marker: { size: 9, color: colour("accent") },
    hovertemplate: "#%{customdata}: %{x}, %{y}<extra></extra>",
  };
  const [xaxis, yaxis] = front.axes.map((title) => ({ title }));
  const shown = front.points.length < front.size ? `, of which ${count(front.points.length)} are shown` : "";
  const note = `${plural(front.size, "program")} that no other beats in every objective${shown}.`;
  return card("full", "Pareto front", note, chart(320, [points], { xaxis, yaxis }));
}

function policyCheck({ status: { policy_check: check } }) {
  if (!check) return null;
  const kinds = ["gains", "repeats", "worse", "failed"];
  const shares = ["trained", "base"].map((side) => [side, ...kinds.map((kind) => `${Math.round(100 * check[side][kind])}%`)]);
  const result = ({ difference }) => (difference > 0 ? el("span.gain", "won") : difference < 0 ? el("span.loss", "lost") : "tied");
  const parents = check.parents.map((one) => [
    attemptLink(one.id), number(one.score), number(one.trained.gain, 3), number(one.base.gain, 3), result(one),
  ]);
  const note = `Each side wrote ${check.children} children of each parent, from the same prompt. The best real gain wins.`;
  return card("full", "Did my model learn?", note,
    el("p", check.text[0].toUpperCase() + check.text.slice(1)),
    check.advice && el("p", check.advice),
    table(["children", ">real gains", ">copies or negligible", ">worse", ">failed"], shares),
    el("details", el("summary", plural(parents.length, "parent")),
      table(["parent", ">score", ">trained gain", ">base gain", "result"], parents)));
}

function learning({ updates, rollbacks, status }) {
  if (!updates.length) return null;
  const marks = rollbacks.filter((update) => update.back_to !== null).map(rollbackMark);
  const measured = Object.entries(HEALTH).filter(([name]) => updates.some((update) => name in update));
  const charts = measured.map(([name, title]) => {
    const curve = {
      mode: updates.length > 40 ? "lines" : "lines+markers",
      line: { width: 1.5, color: colour("accent") },
      x: updates.map((update) => update.at),
      y: updates.map((update) => update[name] ?? null),
    };
    return keyed(name, el("div", el("h3", title), chart(140, [curve], { yaxis: { rangemode: "tozero" }, shapes: marks })));
  });
  const events = rollbacks.map(({ version, at, note }) => el("p.loss", `Version ${version}, at ${count(at)} samples: ${note}`));
  const note = `${plural(status.policy_version, "adapter update")}, against samples.`;
  return card("full", "Learning", [note, marks.length > 0 && " A dashed line is a rollback."],
    events, el("div.multiples", charts));
}

function rollbackMark({ at }) {
  const line = { color: colour("bad"), width: 1, dash: "dash" };
  return { type: "line", x0: at, x1: at, y0: 0, y1: 1, yref: "paper", line };
}
