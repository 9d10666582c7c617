// The panel that shows one attempt in full.

const TABS = {
  code: "source",
  diff: "diff",
  prompt: "prompt",
  reply: "reply",
  feedback: "feedback",
  metrics: "metrics",
  cases: "cases",
};
const inspector = document.getElementById("inspector");
const panel = { key: null, asOf: null, lookup: null, opener: null };

async function renderInspector(run, view) {
  const id = /^-?\d{1,15}$/.test(view.attempt) ? Number(view.attempt) : null;
  if (id === null || !run?.status) return hideInspector();
  const key = `${keyOf(run)} ${id}`;
  // An evaluation, a rejection or a rescoring changes an attempt, so each live update asks for it again.
  if (panel.key !== key || panel.asOf !== data.at) Object.assign(panel, { key, asOf: data.at, lookup: null });
  const lookup = (panel.lookup ??= lookUp(run, id));
  const { attempt, trouble, isUnanswered } = await lookup;
  if (panel.lookup !== lookup) return;
  if (isUnanswered) panel.lookup = null;
  if (isUnanswered && inspector.dataset.shown === key) return;
  const content = attempt ? [facts(attempt), attemptTabs(attempt, currentView().tab)] : el("p", trouble);
  update(inspector, keyed(key, el("div", panelTitle(id, attempt), content)));
  showInspector(key);
}

async function lookUp(run, id) {
  try {
    const attempt = await findAttempt(run, id);
    const isLeftOut = run.archive && id > 0 && id <= run.last;
    const leftOut = `This run is too long for the file to hold attempt ${id}. skerry watch opens any attempt.`;
    return { attempt, trouble: isLeftOut ? leftOut : `The run has no attempt ${id}. Its last is ${run.last}.` };
  } catch (error) {
    return { trouble: troubleOf(error), isUnanswered: true };
  }
}

function showInspector(key) {
  if (inspector.dataset.shown === key) return;
  const focused = document.activeElement;
  if (inspector.hidden || (focused !== document.body && !inspector.contains(focused))) panel.opener = focused;
  inspector.hidden = false;
  inspector.dataset.shown = key;
  inspector.scrollTop = 0;
  inspector.focus({ preventScroll: true });
}

function hideInspector() {
  Object.assign(panel, { key: null, lookup: null });
  if (inspector.hidden) return;
  inspector.hidden = true;
  delete inspector.dataset.shown;
  panel.opener?.focus({ preventScroll: true });
}

function panelTitle(id, attempt) {
  const name = id > 0 ? `Attempt ${id}` : attemptName(id).replace("seed", "Seed");
  return el("div.title", el("h2", name), attempt && tag(attempt.outcome), el("div.actions", button("Close", closePanel)));
}

function facts(attempt) {
  const { id, score, operator, island, model, policy_version, parents, withdrawn, earlier_scores = {} } = attempt;
  const origin = id > 0 ? [operator, `island ${island}`, model, policy_version > 0 && `policy v${policy_version}`] : [];
  const earlier = Object.entries(earlier_scores).map(([epoch, then]) => `${number(then)} in epoch ${epoch}`);
  if (typeof withdrawn?.score === "number") earlier.push(`${number(withdrawn.score)} before it was rejected`);
  const parentLinks = parents.map((parent) => (attempt.has(parent) ? attemptLink(parent) : el("span", `#${parent}`)));
  return el("div.row.soft",
    score !== null && el("b", `score ${number(score, 12)}`),
    [...origin, ...earlier].filter(Boolean).map((fact) => el("span", fact)),
    parents.length > 0 && [el("span", "from"), parentLinks]);
}

function attemptTabs(attempt, wanted) {
  const has = (name) => (name === "cases" ? Object.keys(attempt.cases ?? {}).length > 0 : attempt[TABS[name]]);
  const names = Object.keys(TABS).filter(has);
  const hasFailed = !["ok", "duplicate", "pending"].includes(attempt.outcome);
  const chosen = [wanted, hasFailed && "feedback", names[0]].find((name) => names.includes(name));
  const title = (name) => {
    const word = name === "reply" && attempt.operator === "agent" ? "transcript" : name;
    return word[0].toUpperCase() + word.slice(1);
  };
  const choose = (picked) => go({ tab: names.find((name) => title(name) === picked) });
  const brief = "This run is too long for the file to hold every program. skerry watch shows this one in full.";
  return [
    chosen && tabList(names.map(title), title(chosen), choose),
    chosen && keyed(chosen, tabBody(attempt, chosen)),
    attempt.isBrief && el("p.note", brief),
  ];
}

// In completion mode the stored reply begins with Skerry's own text, unless the model wrote the function afresh.
function prefilledReply({ prefill, reply }) {
  const isContinued = reply.startsWith(prefill);
  return el("div",
    el("h3", isContinued ? "Skerry began the reply with this prefill" : "Skerry offered this prefill"),
    el("pre.prefill", prefill),
    el("h3", isContinued ? "The model went on" : "The model wrote the function afresh"),
    el("pre", isContinued ? reply.slice(prefill.length) : reply));
}

function tabBody(attempt, name) {
  const content = attempt[TABS[name]];
  if (name === "diff") return diffView(content);
  if (attempt.prefill && name === "reply") return prefilledReply(attempt);
  if (name !== "cases") return el("pre", content);
  const rows = Object.entries(content).map(([test, score]) => [test, score === null ? "failed" : number(score)]);
  return table(["*case", ">score"], rows);
}
