// The page of several runs: what `skerry compare` prints, a chart for each problem, and a list of the runs.

const VERDICTS = new Map([["better", ".good"], ["worse", ".bad"]]);
const FIGURE = /^[-+]?[\d.]/;

function comparisonPage() {
  const { comparisons, curves, runs } = data;
  const title = comparisons.length === 1 ? `Comparison: ${comparisons[0].name}` : plural(runs.length, "run");
  return [
    keyed("headline", el("section", el("h1", title))),
    comparisons.map((comparison, at) => [keyed(`figures ${at}`, figuresCard(comparison)), pooledCurves(comparison, at)]),
    curves.map((group) => keyed(group.scale, problemCurves(group))),
    runList(runs),
  ];
}

function figuresCard({ name, blocks }) {
  const title = data.comparisons.length > 1 ? `The result of ${name}` : "The result";
  const content = blocks.map((block) => (typeof block === "string" ? el("p", block) : printedTable(block)));
  return card("full.printed", title, null, content);
}

function printedTable([head, ...rows]) {
  const isNumeric = (at) => at > 0 && rows.every((row) => FIGURE.test(row[at]) || row[at] === "-");
  const cell = (text, at) => (head[at] === "verdict" ? tag(text, VERDICTS.get(text)) : text);
  return wideTable(head.map((name, at) => (isNumeric(at) ? ">" : " ") + name), rows.map((row) => row.map(cell)));
}

function armColour(arm) {
  return seriesColour([...new Set(data.runs.map((run) => run.arm))].indexOf(arm));
}

function pooledCurves({ pooled }, place) {
  if (!pooled.length) return null;
  const note = "The interquartile mean of the normalised best score, with a 95% interval if there are 3 seeds.";
  const over = (field, title, axisTitle) => {
    const traces = pooled.flatMap((arm, at) => bandedCurve(arm.arm, arm[field], seriesColour(at)));
    const layout = { showlegend: true, xaxis: { title: axisTitle }, yaxis: { title: "normalised score" } };
    return keyed(`${field} ${place}`, card("half", title, note, chart(320, traces, layout)));
  };
  return [
    over("over_samples", "All problems, over samples", "share of the samples"),
    over("over_cpu_time", "All problems, over CPU time", `CPU time, where ${pooled[0].arm} takes 1`),
  ];
}

function bandedCurve(arm, { at, value, low, high }, color) {
  const shared = { x: at, mode: "lines", legendgroup: arm };
  const edge = { ...shared, line: { width: 0 }, showlegend: false, hoverinfo: "skip" };
  const band = low ? [{ ...edge, y: low }, { ...edge, y: high, fill: "tonexty", fillcolor: `${color}26` }] : [];
  return [...band, { ...shared, y: value, name: label(arm), line: { color, width: 2.5 } }];
}

function runLabelled(label) {
  return data.runs.find((run) => run.label === label);
}

function problemCurves({ arms }) {
  const { problem, direction, epoch } = runLabelled(arms[0].runs[0]).status;
  const notes = [
    `The best score so far. ${direction === "maximize" ? "Higher" : "Lower"} is better.`,
    arms.some((arm) => arm.runs.length > 1) && " A thin line is one run, and is dotted until that run has finished.",
    epoch && " This run's objective changed between epochs, so no other run shares its chart.",
  ];
  const layout = { showlegend: true, xaxis: { title: "attempt" }, yaxis: { title: "score" } };
  const traces = [...arms.flatMap(runTraces), ...arms.map(armTrace)];
  return card(data.curves.length > 1 ? "half" : "full", problem, notes, chart(340, traces, layout));
}

function armTrace({ arm, runs, counted, steps, last }) {
  const detail = counted.length > 1 ? ` (median of ${counted.length})` : runs.length > 1 ? " (1 run)" : "";
  return { ...stepTrace(steps, last, { color: armColour(arm), width: 3 }), name: label(arm + detail), legendgroup: arm };
}

function runTraces({ arm, runs }) {
  if (runs.length < 2) return [];
  return runs.map(runLabelled).map(({ label: name, records, last, status }) => {
    const line = { color: armColour(arm), width: 1, dash: status.stopped && !status.running ? "solid" : "dot" };
    return { ...stepTrace(records, last, line), name: label(name), legendgroup: arm, showlegend: false, opacity: 0.55 };
  });
}

function runList(runs) {
  if (!runs.length) return null;
  const hasHoldouts = runs.some((run) => Number.isFinite(run.result?.holdout));
  const rows = runs.map(({ label, status, result, starting }) => [
    link(viewOfRun(label), label),
    status?.problem ?? MISSING,
    status ? stateOf(status) : starting ? "starting" : "nothing stored",
    count(status?.samples ?? 0),
    number(result?.score),
    ...(hasHoldouts ? [number(result?.holdout)] : []),
  ]);
  const head = ["*run", "*problem", "state", ">samples", ">best", ...(hasHoldouts ? [">holdout"] : [])];
  return card("full", "Runs", "Each run has a page of its own.", wideTable(head, rows, runs.map((run) => run.label)));
}
