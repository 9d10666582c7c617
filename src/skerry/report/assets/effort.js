// What the work took and gave, what went wrong, and how the user steered it.

const OUTCOMES = {
  ok: "#2fa774",
  duplicate: "#a3afbb",
  no_edit: "#9273d1",
  truncated: "#3db5c0",
  invalid: "#e39a22",
  error: "#d6604d",
  timeout: "#a07555",
  memory: "#c969a8",
  evaluator_error: "#8c1d18",
  refused: "#4a5b8c",
  rejected: "#59636e",
  pending: "#d5dbe1",
};

function gains({ operators, models }) {
  if (!operators.length) return null;
  const totals = Object.keys(OUTCOMES).map((name) => [name, sum(operators.map((one) => one.outcomes[name] ?? 0))]);
  const entries = totals.filter(([, total]) => total).map(([name, total]) => [`${name} ${count(total)}`, OUTCOMES[name]]);
  const note = "A gain is a child that beats its parent, and a record beats all before it. "
    + "An operator's time includes evaluation. A model's cost includes what it was asked besides programs.";
  return card("full", "Gains against cost", note,
    el("h3", "By operator"),
    tallies("operator", operators),
    models.length > 0 && [el("h3", "By model"), tallies("model", models)],
    legend(entries));
}

function tallies(kind, makers) {
  const perGain = (amount, { gains }, format) => (gains ? format(amount / gains) : MISSING);
  const has = (field) => makers.some((one) => one[field] > 0);
  const columns = [
    [`*${kind}`, (one) => one.name],
    [">attempts", (one) => count(one.attempts)],
    [">gains", (one) => count(one.gains)],
    kind === "operator" && [">records", (one) => count(one.records)],
    has("tokens") && [">tokens", (one) => count(one.tokens)],
    has("cost") && [">cost", (one) => dollars(one.cost)],
    has("cost") && [">cost per gain", (one) => perGain(one.cost, one, dollars)],
    [">time", (one) => duration(one.seconds)],
    [">time per gain", (one) => perGain(one.seconds, one, duration)],
    ["outcomes", outcomeMeter],
  ].filter(Boolean);
  const rows = makers.map((one) => columns.map(([, cell]) => cell(one)));
  return wideTable(columns.map(([name]) => name), rows, makers.map((one) => one.name));
}

function outcomeMeter({ outcomes }) {
  const present = Object.keys(OUTCOMES).filter((name) => name in outcomes);
  return meter(present.map((name) => [`${name} ${count(outcomes[name])}`, outcomes[name], OUTCOMES[name]]));
}

function teaching({ status: { teaching } }) {
  if (!teaching || teaching.recent_teacher_share === null) return null;
  const { teacher, student, saved, recent_teacher_share } = teaching;
  const rows = Object.entries({ teacher, student }).map(([role, { samples, gains, cost }]) => [
    role, count(samples), count(gains), dollars(cost),
  ]);
  const savings = saved && [
    "At its own rate, the teacher would have needed ", el("b", plural(saved.samples, "more sample")),
    " to make the student's gains",
    teacher.cost > 0 && [
      saved.cost >= 0 ? ", so the student saved about " : ", so the student cost an extra ",
      el("b", dollars(Math.abs(saved.cost))),
    ],
    ".",
  ];
  return card("full", "Teacher and student", `The teacher made ${percent(recent_teacher_share)} of the latest samples.`,
    el("p.verdict", savings ?? "The savings cannot be estimated until the teacher has made a gain."),
    table(["role", ">samples", ">gains", ">cost"], rows));
}

function errors({ errors, last }) {
  if (!errors.length) return null;
  const rows = errors.map(({ kind, example, message, count: amount }) => [
    link({ q: `${KIND}${kind}` }, count(amount)),
    el("span.written", kind),
    el("span.written", attemptLink(example, message || attemptName(example), "feedback")),
  ]);
  const total = sum(errors.map((error) => error.count));
  const note = `${count(total)} of ${plural(last, "attempt")} failed. Click a count to list them.`;
  const keys = errors.map((error) => error.kind);
  return card("full", "Errors", note, table([">count", "*kind", "*the latest"], rows, keys));
}

function spending({ status }) {
  if (!status.cost) return null;
  const { cost, cap, usage } = status;
  const bills = Object.entries(usage).filter(([, bill]) => bill.cost > 0);
  const parts = bills.map(([name, bill], at) => [`${name}: ${dollars(bill.cost)}`, bill.cost, seriesColour(at)]);
  const limit = cap === null ? ", with no cap" : ` of a cap of ${dollars(cap)} (${percent(cost / cap)})`;
  return shares("Spending", `${dollars(cost)} spent${limit}.`, parts, cap);
}

function time(run) {
  const spent = { sampling: run.sampling_seconds, evaluation: run.evaluation_seconds, training: run.training_seconds };
  const parts = Object.entries(spent).map(([name, seconds], at) => [`${name}: ${duration(seconds)}`, seconds, seriesColour(at)]);
  const used = parts.filter(([, seconds]) => seconds > 0);
  if (!run.status.samples || used.length < 2) return null;
  return shares("Where the time went", "Work that ran at the same time is summed.", used);
}

function shares(title, note, parts, limit) {
  const whole = Math.max(limit ?? 0, sum(parts.map(([, amount]) => amount)));
  return card("half", title, note, meter(parts, whole), legend(parts.map(([text, , colour]) => [text, colour])));
}

function waits({ waits, status }) {
  if (!waits) return null;
  const length = ({ seconds }, at) => {
    if (seconds !== null) return duration(seconds);
    const isLatest = !waits.longest.slice(at + 1).some((later) => later.topic === waits.longest[at].topic);
    return status.running && status.waiting && isLatest ? "not over" : "until the run stopped";
  };
  const rows = waits.longest.map((wait, at) => [moment(wait.began), length(wait, at), wait.reason]);
  const shown = rows.length < waits.count ? ` These are the ${rows.length} longest.` : "";
  const note = `${plural(waits.count, "wait")}. Those that ended took ${duration(waits.seconds)} in all.${shown}`;
  const keys = waits.longest.map((wait) => wait.began);
  return card("full", "Waits and outages", note, table(["began", ">lasted", "*reason"], rows, keys));
}

function rejected({ rejections }) {
  if (!rejections.length) return null;
  const rows = rejections.map(({ id, score, descendants, why }) => [
    attemptLink(id), number(score), count(descendants), el("span.written", why || MISSING),
  ]);
  const note = "These count for nothing on this page, and nor do the descendants that keep their changes.";
  return card("full", "Rejected attempts", note, table(["attempt", ">score it had", ">descendants", "*reason"], rows));
}

function steering({ steering: { hints, added, added_count, waiting } }) {
  if (!hints.length && !added.length && !waiting) return null;
  const hintRows = hints.map(({ text, samples, in_force }) => [
    number(samples), in_force ? "in prompts" : "no longer shown", el("span.written", text),
  ]);
  const addedRows = added.map(({ id, outcome, score }) => [attemptLink(id), outcome, number(score)]);
  const notes = [
    waiting > 0 && `The run has yet to take ${plural(waiting, "hint or program", "hints or programs")}. `,
    added.length < added_count && `These are the latest ${added.length} of ${count(added_count)} added programs.`,
  ].filter(Boolean);
  return card("full", "Hints and added programs", notes.join(""),
    hints.length > 0 && keyed("hints", table([">after samples", "state", "*hint"], hintRows)),
    added.length > 0 && keyed("added", table(["added program", "outcome", ">score"], addedRows)));
}
