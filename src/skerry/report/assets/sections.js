// The sections of the page. Each takes a run, and gives nothing where it has nothing to show.

const HEALTH = {
  reward: "Mean reward", new_share: "Share of new behaviour", entropy: "Entropy, nats a token",
  kl: "KL from the base model", clipped: "Share of tokens clipped", mismatch: "Sampler-trainer mismatch",
};

function headline({ status, description, thinned }) {
  const figure = (name, value, kind = "") => el(`div.figure${kind}`, el("span", name), el("b", value));
  const state = status.running ? "running" : status.stopped ? "finished" : "interrupted";
  return el("section",
    el("h1", status.problem, " ", el("span.tag", status.direction), " ", el("span.tag", state)),
    el("p.description", description),
    el("div.figures",
      figure("Seed", number(status.seed.score)), figure("Best", number(status.best.score), ".main"),
      figure("Holdout", number(status.best.holdout)), figure("Best known", number(status.best_known)),
      figure("Samples", count(status.samples)), figure("Time", duration(status.seconds)), figure("Cost", number(status.cost, 3))),
    thinned.length > 0 && el("p.thinned", `Thinned to ${thinned.join("; ")}. The best-so-far and all totals cover every attempt.`));
}

function progress(run) {
  if (!run.records.length) return card("full", "Best so far", "No program has scored.");
  const scored = run.attempts.filter((one) => one.score !== null);
  const records = [...run.records, [run.last, run.records.at(-1)[1]]];
  const strip = (items, x, name, marker, height) => ({ name, marker, mode: "markers", yaxis: "y2", x: items.map(x), y: items.map(() => height) });
  const failed = run.attempts.filter((one) => one.score === null && one.outcome !== "ok");
  const traces = [
    attemptPoints(scored, (one) => one.score, "attempts", { size: 5, color: colour("accent"), opacity: 0.4 }),
    { name: "best so far", mode: "lines", hoverinfo: "skip", line: { shape: "hv", width: 2.5, color: colour("gold") },
      x: records.map(([id]) => id), y: records.map(([, score]) => score) },
    { ...strip(failed, (one) => one.id, "no score", { size: 4, opacity: 0.5, color: colour("soft") }, 0),
      customdata: failed.map((one) => one.id), text: failed.map((one) => one.outcome ?? "pending"), hovertemplate: "#%{customdata} %{text}<extra></extra>" },
    { ...strip(run.updates, (one) => one.at, "adapter updates", { symbol: "triangle-up", size: 7, color: colour("good") }, 1),
      text: run.updates.map((one) => `policy v${one.version}`), hoverinfo: "text" },
  ];
  const layout = {
    showlegend: true, xaxis: { title: "attempt", anchor: "y2" }, yaxis: { title: "score", domain: [0.12, 1], range: scoreRange(run, scored) },
    yaxis2: { domain: [0, 0.09], range: [-0.6, 1.6], visible: false, fixedrange: true },
  };
  const scale = run.status.epoch ? "Only programs with a score in the latest epoch are shown. " : "";
  const note = `${scale}Click a point to open it. Drag to zoom, and double-click to see the outliers.`;
  return card(run.drawing ? "most" : "full", "Best so far", note, chart(340, traces, layout));
}

// A few terrible scores would flatten all the rest.
function scoreRange(run, scored) {
  const best = run.records.at(-1)[1];
  const gaps = scored.map((one) => Math.abs(one.score - best)).sort((a, b) => a - b);
  const reach = Math.max(1.5 * gaps[Math.floor(0.6 * gaps.length)], 1.3 * Math.abs(run.records[0][1] - best));
  if (!reach) return undefined;
  return run.status.direction === "maximize" ? [best - reach, best + reach / 15] : [best - reach / 15, best + reach];
}

function epochs(run) {
  if (!run.epochs.length) return null;
  const rows = run.epochs.map((one) => [count(one.number), `${count(one.first)} to ${count(one.last)}`, link(one.best), number(one.score)]);
  return card("full", "Epochs", "Each epoch has its own objective, so these scores cannot be compared.", table(["epoch", "attempts", "best", "its score then"], rows));
}

function drawing(run) {
  if (!run.drawing) return null;
  // As an image, an SVG can run no script.
  const source = `data:image/svg+xml,${encodeURIComponent(run.drawing.toWellFormed())}`;
  return card("third", "The best solution", null, Object.assign(el("img.drawing"), { src: source, alt: "The best solution" }));
}

function ancestry(run) {
  if (!run.ancestry.length) return null;
  const sign = run.status.direction === "maximize" ? 1 : -1;
  const steps = run.ancestry.map((step, index) => {
    const attempt = run.attempts.find((one) => one.id === step.id);
    const before = run.ancestry[index - 1];
    const change = before?.id === step.parents[0] && before && before.score !== null && step.score !== null ? step.score - before.score : 0;
    return el("li",
      el("div.row", link(step.id), el("b", number(step.score)),
        change !== 0 && el(sign * change > 0 ? "span.gain" : "span.loss", `${change > 0 ? "+" : ""}${number(change, 3)}`),
        step.id > 0 && el("span.soft", `${step.operator}, island ${step.island}, policy v${step.policy_version}`)),
      attempt && (index ? diffView(attempt.diff) : el("pre", attempt.source)));
  });
  return card("half", "How the winner came about", "From the first program, one change at a time.", el("ol.steps", steps));
}

function lineage(run) {
  const born = run.attempts.filter((one) => one.score !== null && one.island !== null);
  if (!born.length) return null;
  const lane = (one) => one.island + (((one.id * 0.618) % 1) - 0.5) * 0.5;
  const line = run.ancestry.filter((step) => step.island !== null);
  const moves = (kind) => run.moves.filter((move) => move.kind === kind).map((move) => [[move.attempt, move.origin], [move.attempt, move.destination]]);
  const traces = [
    segments(moves("migration"), "migration", { width: 1, dash: "dot", color: colour("soft") }),
    segments(moves("reset"), "reset", { width: 1.5, dash: "dash", color: colour("bad") }),
    attemptPoints(born, lane, "programs", { size: 5, opacity: 0.45, color: colour("accent") }),
    { ...attemptPoints(line, lane, "the winner's line", { size: 9, color: colour("gold") }), mode: "lines+markers", line: { color: colour("gold") } },
  ];
  const layout = { showlegend: true, xaxis: { title: "attempt" }, yaxis: { title: "island", dtick: 1 } };
  return card("half", "Lineage by island", "Where programs were born, and how they moved.", chart(480, traces, layout));
}

function grid({ grid }) {
  if (!grid) return null;
  const rows = (field) => Array.from({ length: grid.bins }, (_, y) =>
    Array.from({ length: grid.bins }, (_, x) => grid.cells.find((cell) => cell.x === x && cell.y === y)?.[field] ?? null));
  const cells = { type: "heatmap", z: rows("score"), customdata: rows("id"), xgap: 2, ygap: 2, colorscale: "Viridis", hoverongaps: false,
    hovertemplate: "#%{customdata}: %{z}<extra></extra>", colorbar: { thickness: 10, outlinewidth: 0 } };
  const [xaxis, yaxis] = grid.axes.map((title) => ({ title, showgrid: false }));
  return card("full", "MAP-Elites grid", "The best score in each cell, on any island.", chart(360, [cells], { xaxis, yaxis }));
}

function front({ front }) {
  if (!front) return null;
  const column = (index) => front.points.map((point) => point[index]);
  const points = { mode: "markers", customdata: column(0), x: column(1), y: column(2), marker: { size: 9, color: colour("accent") },
    hovertemplate: "#%{customdata}: %{x}, %{y}<extra></extra>" };
  const [xaxis, yaxis] = front.axes.map((title) => ({ title }));
  return card("full", "Pareto front", "No other program is better in every objective.", chart(320, [points], { xaxis, yaxis }));
}

function health(run) {
  if (!run.updates.length) return null;
  const charts = Object.entries(HEALTH).filter(([name]) => run.updates.some((update) => name in update)).map(([name, title]) => {
    const curve = { mode: run.updates.length > 1 ? "lines" : "markers", line: { width: 1.5, color: colour("accent") },
      x: run.updates.map((update) => update.at), y: run.updates.map((update) => update[name]) };
    return el("div", el("h3", title), chart(140, [curve], { yaxis: { rangemode: "tozero", exponentformat: "e" } }));
  });
  const rollbacks = run.rollbacks.map((update) => el("p.loss", `Version ${update.version}: ${update.note}`));
  return card("full", "Learning", `${count(run.status.policy_version)} adapter updates, against samples.`, rollbacks, el("div.multiples", charts));
}

function outcomes(run) {
  if (!run.status.samples) return null;
  const charts = Object.entries(run.outcomes).map(([by, rows]) => {
    const bars = Object.entries(OUTCOMES).map(([name, color]) => {
      const own = rows.filter(([, outcome]) => outcome === name);
      return { type: "bar", orientation: "h", name, marker: { color }, x: own.map((row) => row[2]), y: own.map((row) => label(row[0].split("/").at(-1).slice(0, 30))) };
    });
    const height = (by === "operator" ? 90 : 50) + 30 * new Set(rows.map(([name]) => name)).size;
    return el("div", el("h3", `By ${by}`), chart(height, bars, { barmode: "stack", showlegend: by === "operator", yaxis: { type: "category", ticksuffix: " " } }));
  });
  return card("half", "Outcomes", null, charts);
}

function troubles(run) {
  if (!run.status.samples) return null;
  const spent = Object.entries(run.time).reverse();
  const bars = { type: "bar", orientation: "h", y: spent.map(([name]) => name), x: spent.map(([, seconds]) => seconds),
    text: spent.map(([, seconds]) => duration(seconds)), hoverinfo: "skip", marker: { color: colour("accent") } };
  const rows = run.errors.map((error) => [count(error.count), error.outcome, button(error.message || "(no message)", () => inspect(error.example))]);
  return card("half", "Where the time went", "Summed over work that ran at the same time.",
    chart(100, [bars], { xaxis: { visible: false }, yaxis: { ticksuffix: " " } }),
    rows.length > 0 && [el("h3", "The commonest errors"), table(["count", "outcome", "message"], rows)]);
}

function comparison(curves) {
  if (!curves.length) return null;
  const traces = curves.flatMap(({ arm, runs, samples, points }, index) => {
    const color = SERIES[index % SERIES.length];
    const curve = (field, rest) => ({ x: samples, y: points.map((point) => point[field]), mode: "lines", legendgroup: String(index), ...rest });
    const edge = { line: { width: 0, shape: "hv" }, showlegend: false, hoverinfo: "skip" };
    return [curve("low", edge), curve("high", { ...edge, fill: "tonexty", fillcolor: `${color}26` }),
      curve("value", { name: label(runs > 1 ? `${arm} (${runs} runs)` : arm), line: { color, width: 2.5, shape: "hv" } })];
  });
  const note = "Best so far. An arm of several runs shows their median, with a 95% bootstrap interval.";
  return card("full", "Runs compared", note, chart(340, traces, { showlegend: true, xaxis: { title: "attempt" }, yaxis: { title: "score" } }));
}
