// One attempt in full, and the search that leads to it.

const TABS = { Code: "source", Diff: "diff", Prompt: "prompt", Reply: "reply", Feedback: "feedback", Metrics: "metrics" };
const MOST_MATCHES = 30;
const inspector = document.getElementById("inspector");
const matches = document.getElementById("matches");

function link(id) {
  return button(id > 0 ? `#${id}` : "seed", () => inspect(id));
}

async function findAttempt(id) {
  const held = currentRun().attempts?.find((attempt) => attempt.id === id);
  if (held || !live) return held;
  return fetch(`attempt/${runPicker.value}/${id}`).then((answer) => answer.json()).catch(() => null);
}

async function inspect(id) {
  const attempt = await findAttempt(id);
  const close = button("Close", closeOverlays);
  close.className = "close";
  const title = el("div.row", el("h2", id > 0 ? `Attempt ${id}` : "Seed"), attempt && el("span.tag", attempt.outcome ?? "pending"), close);
  const absent = "This page does not hold that attempt. `skerry watch` opens any attempt of the run.";
  inspector.replaceChildren(title, ...(attempt ? [facts(attempt), ...tabs(attempt)] : [el("p", absent)]));
  closeOverlays();
  inspector.hidden = false;
  close.focus();
}

function facts(attempt) {
  const origin = attempt.id > 0 ? [attempt.operator, `island ${attempt.island}`, attempt.model, `policy v${attempt.policy_version}`] : [];
  return el("div.row.soft",
    attempt.score !== null && el("b", `score ${number(attempt.score, 12)}`),
    origin.filter(Boolean).map((fact) => el("span", fact)),
    attempt.parents.length > 0 && el("span", "from"), attempt.parents.map(link));
}

function tabs(attempt) {
  const body = el("div");
  const buttons = Object.entries(TABS).map(([name, field]) => {
    const tab = button(name, () => {
      for (const other of buttons) other.setAttribute("aria-selected", other === tab);
      const text = attempt[field];
      body.replaceChildren(!text ? el("p", "None.") : field === "diff" ? diffView(text) : el("pre", text));
    });
    tab.setAttribute("role", "tab");
    return tab;
  });
  buttons[attempt.source ? 0 : Object.keys(TABS).indexOf("Reply")].click();
  const list = el("div.tabs", buttons);
  list.setAttribute("role", "tablist");
  return [list, body];
}

function search(query) {
  const text = query.trim().toLowerCase();
  const holds = (one) => [one.source, one.reply, one.feedback, one.outcome, one.operator].some((field) => field?.toLowerCase().includes(text));
  const found = (currentRun().attempts ?? []).filter(holds);
  const numbered = /^#?\d+$/.test(text) && Number(text.replace("#", ""));
  const choices = found.slice(0, MOST_MATCHES).map((one) => button(`#${one.id}  ${one.outcome}  ${number(one.score)}`, () => inspect(one.id)));
  if (numbered !== false) choices.unshift(button(`Open attempt ${numbered}`, () => inspect(numbered)));
  matches.replaceChildren(...choices, el("p", `${count(found.length)} attempts hold that text.`));
  matches.hidden = !text;
}

function closeOverlays() {
  inspector.hidden = matches.hidden = true;
}
