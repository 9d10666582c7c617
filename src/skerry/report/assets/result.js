// The top of a run's page: how the run stands, and what it found. A section gives nothing if it has nothing to show.

const CHANGES = "Changes";
const PATCH = "Patch";
const STOP_RULES = { samples: "finished", cost: "stopped at its spending cap", requested: "stopped on request" };

function headline(run) {
  const { status } = run;
  const tags = [tag(status.direction === "maximize" ? "higher is better" : "lower is better"), tag(stateOf(status))];
  return keyed("headline", el("section",
    el("div.title", el("h1", status.problem), tags),
    run.description && el("p.description", run.description),
    status.error && el("p.alert", `The run stopped with an error. ${status.error}`),
    status.waiting && el("p.alert.mild", `Waiting: ${status.waiting}`),
    el("div.figures", figuresOf(run))));
}

function stateOf({ running, stopped, error }) {
  if (running) return isCurrent() ? "running" : `was running at ${moment(data.at)}`;
  if (stopped) return STOP_RULES[stopped] ?? `finished (${stopped})`;
  return error ? "stopped with an error" : "interrupted";
}

function figuresOf({ status, result }) {
  const { baseline } = result ?? {};
  const seedHoldout = Number.isFinite(baseline?.holdout) && `seed ${number(baseline.holdout)}`;
  return [
    baseline && figure(baseline.id > 0 ? "First program" : "Seed", attemptLink(baseline.id, number(baseline.score))),
    result && figure("Best", attemptLink(result.id, number(result.score))),
    Number.isFinite(result?.holdout) && figure("Holdout", number(result.holdout), seedHoldout),
    Number.isFinite(status.best_known) && figure("Best known", number(status.best_known)),
    figure("Samples", count(status.samples), status.budget > status.samples && `of ${count(status.budget)}`),
    figure("Time", duration(status.seconds)),
    status.cost > 0 && figure("Cost", dollars(status.cost), status.cap !== null && `of ${dollars(status.cap)}`),
  ];
}

function figure(name, value, aside) {
  return keyed(name, el("div.figure", el("span", name), el("b", value), aside && el("small", aside)));
}

function bestProgram(run) {
  const { result } = run;
  if (!result) return card("full", "The best program", "No program has scored.");
  const views = viewsOf(result);
  const chosen = views.has(currentView().best) ? currentView().best : views.keys().next().value;
  const text = views.get(chosen);
  const title = el("h2", "The best program: ", attemptLink(result.id, attemptName(result.id, "attempt ")));
  return keyed("best", el(`section.card.result.${run.drawing ? "most" : "full"}`,
    el("div.title", title, el("div.actions", actionsFor(result, chosen))),
    el("p.verdict", gainOf(run)),
    caveatsOf(run).map((caveat) => el("p.note", caveat)),
    tabList([...views.keys()], chosen, (name) => go({ best: name })),
    keyed(chosen, [CHANGES, PATCH].includes(chosen) ? diffView(text) : el("pre", text))));
}

function viewsOf({ diff, files, patch }) {
  return new Map([[CHANGES, diff], ...files, [PATCH, patch]].filter(([, text]) => text));
}

function gainOf({ result, status }) {
  const { id, score, baseline, timing } = result;
  if (id <= 0) return `No attempt has beaten the seed, which scores ${number(score, 10)}.`;
  if (restatesTiming({ result, status })) return emphasised(status.verdict, timing);
  if (timing) return ["It runs at ", el("b", timing), "."];
  const scores = ["It scores ", el("b", number(score, 10))];
  if (!baseline || baseline.id === id) return [scores, ", and was written from the description."];
  const gain = Math.abs(score - baseline.score);
  // A share means nothing if the scores lie on both sides of zero.
  const share = score * baseline.score > 0 ? ` (${percent(gain / Math.abs(baseline.score))})` : "";
  const comparative = status.direction === "maximize" ? "higher" : "lower";
  const base = baseline.id > 0 ? "its first ancestor" : "the seed";
  const amount = el("b.gain", `${number(gain, 4)}${share} ${comparative}`);
  return [scores, ", which is ", amount, ` than ${base}'s ${number(baseline.score, 10)}.`];
}

function restatesTiming({ result, status }) {
  return result.id > 0 && Boolean(result.timing) && Boolean(status.verdict?.includes(result.timing));
}

function emphasised(text, part) {
  const at = text.indexOf(part);
  return [text.slice(0, at), el("b", part), text.slice(at + part.length)];
}

function caveatsOf({ result, status }) {
  const { holdout, baseline, root } = result;
  const holdoutGain = (holdout - baseline?.holdout) * (status.direction === "maximize" ? 1 : -1);
  const hasHoldouts = result.id > 0 && Number.isFinite(holdout) && Number.isFinite(baseline?.holdout);
  return [
    !restatesTiming({ result, status }) && status.verdict,
    hasHoldouts && holdoutGain <= 0 && "On the holdout it is no better than the seed, so the gain may not carry over.",
    status.epoch && `These scores belong to ${epochName(status.epoch)}, and cannot be compared with earlier ones.`,
    result.diff && root !== baseline?.id && `The changes are those from ${attemptName(root)}, its own ancestor.`,
  ].filter(Boolean);
}

// The buttons give the file that is shown, or else the program's first, exactly as it was scored.
function actionsFor({ files, patch }, chosen) {
  const [path, source] = files.find(([name]) => name === chosen) ?? files[0];
  const [name, text] = chosen === PATCH ? ["best.patch", patch] : [path.split("/").at(-1), source];
  const which = chosen === PATCH ? " patch" : files.length > 1 ? ` ${name}` : "";
  return [
    copyButton(`Copy${which}`, text),
    button(`Download${which}`, () => download(name, text)),
    patch && chosen !== PATCH && button("Download patch", () => download("best.patch", patch)),
  ];
}

function copyButton(title, text) {
  return button(title, async ({ currentTarget }) => {
    const wasCopied = await navigator.clipboard?.writeText(text).then(() => true, () => false);
    currentTarget.dataset.said = wasCopied ? "Copied" : "The browser refused. Use Download.";
    setTimeout(() => delete currentTarget.dataset.said, 2000);
  });
}

function download(name, text) {
  const href = URL.createObjectURL(new Blob([text], { type: "application/octet-stream" }));
  el("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

function drawing(run) {
  if (!run.drawing) return null;
  // As an image, an SVG can run no script.
  const src = `data:image/svg+xml,${encodeURIComponent(run.drawing.toWellFormed())}`;
  return card("third", "Its solution", null, el("img.drawing", { src, alt: "The best program's solution" }));
}

function explanation({ explanation, result }) {
  if (!explanation) return null;
  const title = "Which changes matter";
  if (explanation.damaged) return card("full", title, explanation.damaged);
  const { winner, changes, account, smaller, notes } = explanation;
  const rows = changes.map((one) => [
    `${one.number}. ${one.file}, line ${one.line}`,
    tag(one.verdict, { gain: ".good", harmful: ".bad" }[one.verdict]),
    effectOf(one),
    diffView(one.diff.trimEnd()),
  ]);
  const isOutdated = winner.id !== result?.id;
  return card("full", title, explanation.summary,
    isOutdated && el("p.alert.mild", "This explains ", attemptLink(winner.id), ", which is no longer the best."),
    rows.length > 0 && wideTable(["change", "verdict", "*without it", "*diff"], rows),
    smaller && el("p", `${smaller.file} leaves out the dead weight, and scores ${number(smaller.score)}.`),
    account?.text && [el("h3", `The account of ${account.model}`), el("p.written", account.text)],
    notes.map((note) => el("p.note", note)));
}

function effectOf({ without, together }) {
  const describe = ({ score, margin, outcome, share }) => {
    if (score === null) return `fails (${outcome})`;
    const lost = share > 0 ? `, losing ${percent(share)} of the gain` : "";
    return `scores ${number(score)}${margin ? ` ± ${number(margin, 2)}` : ""}${lost}`;
  };
  const jointly = together ? ` Without ${together.with.join(", ")} too, it ${describe(together)}.` : "";
  return `It ${describe(without)}.${jointly}`;
}

function cases({ result, status }) {
  if (!result?.cases.length) return null;
  const rows = result.cases.map(([name, before, after]) => [
    name, number(before), after === null ? el("span.loss", "failed") : number(after),
    change(before, after, status.direction),
  ]);
  const shown = rows.length < result.case_count ? `These are ${rows.length} of ${count(result.case_count)}. ` : "";
  const head = ["*case", result.baseline?.id > 0 ? ">first program" : ">seed", ">best program", ">change"];
  const note = `${shown}Those on which the best program gained least come first.`;
  return card("full", "Scores by case", note, table(head, rows, result.cases.map(([name]) => name)));
}
