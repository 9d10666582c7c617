// Where attempts come from. A saved page unpacks its run's archive, and a live page asks its server.

const KIND = "kind:";
const SEARCHED_FIELDS = ["feedback", "source", "reply", "outcome", "operator", "model"];
const CONTEXT_BEFORE = 40;
const CONTEXT_AFTER = 100;
const PATIENCE_MILLISECONDS = 20_000;

// The server answered, and said why it cannot give what was asked.
class Refusal extends Error {}

async function ask(path, query = {}, options = {}) {
  const answer = await fetch(`${path}?${new URLSearchParams(query)}`, options);
  if (!answer.ok) throw new Refusal(await answer.text());
  return answer.json();
}

function troubleOf(error) {
  return error instanceof Refusal ? error.message : "skerry watch does not answer. Start it again on the same port.";
}

// Another run may take a run's folder, and so its label.
function keyOf(run) {
  return `${run.label} ${run.identity}`;
}

function askBriefly(path, query) {
  return ask(path, query, { signal: AbortSignal.timeout(PATIENCE_MILLISECONDS) });
}

// Gives nothing if the attempt is not to be had. Its `has` tells whether another one, such as its parent, is.
async function findAttempt(run, id) {
  if (!run.archive) {
    const attempt = await askBriefly(`attempt/${id}`, { run: run.label });
    return attempt && { ...attempt, has: () => true };
  }
  const attempts = await unpackedAttempts(run);
  return attempts.has(id) ? { ...attempts.get(id), has: (other) => attempts.has(other) } : null;
}

// Gives the first `limit` matches, their `total`, and a sentence on what was searched.
async function findMatches(run, query, limit, signal) {
  if (!run.archive) {
    const found = await ask("search", { run: run.label, q: query, limit }, { signal });
    return { ...found, scope: wereSearched(found.searched) };
  }
  const attempts = [...(await unpackedAttempts(run)).values()];
  const matches = attempts.map((attempt) => matchIn(attempt, query)).filter(Boolean);
  return { matches: matches.slice(0, limit), total: matches.length, scope: scopeOf(run, attempts, query) };
}

// The server's search.py follows the same rules.
function matchIn(attempt, query) {
  const { id, outcome, score, kind } = attempt;
  const asFailure = { id, outcome, score, field: "feedback", context: attempt.cause };
  if (query.startsWith(KIND)) return kind === query.slice(KIND.length).trim() ? asFailure : null;
  for (const field of SEARCHED_FIELDS) {
    const at = (attempt[field] ?? "").toLowerCase().indexOf(query.toLowerCase());
    if (at < 0) continue;
    const context = attempt[field].slice(Math.max(0, at - CONTEXT_BEFORE), at + query.length + CONTEXT_AFTER);
    return { id, outcome, score, field, context };
  }
  return kind?.toLowerCase().includes(query.toLowerCase()) ? asFailure : null;
}

function wereSearched(amount) {
  return `${plural(amount, "attempt was", "attempts were")} searched, counting seeds.`;
}

function scopeOf(run, attempts, query) {
  const whole = query.startsWith(KIND) ? attempts.length : attempts.filter((attempt) => !attempt.isBrief).length;
  if (whole === run.attempt_count) return wereSearched(whole);
  const errors = run.archive.whole_feedback ? "the errors" : "the error's main line";
  const some = attempts.length < run.attempt_count ? count(attempts.length) + " of the" : "all";
  return `This file was searched for ${errors} of ${some} ${count(run.attempt_count)} attempts, and for the code, `
    + `replies and output of ${count(attempts.filter((attempt) => !attempt.isBrief).length)}. `
    + "Under skerry watch, a search reads everything.";
}

function unpackedAttempts(run) {
  run.unpacked ??= unpack(run.archive);
  return run.unpacked;
}

async function unpack(archive) {
  const columns = JSON.parse(await inflate(archive.briefs));
  const attempts = new Map(columns.id.map((id, at) => [id, briefAt(columns, at)]));
  for (const line of (await inflate(archive.details)).split("\n").filter(Boolean)) {
    const attempt = JSON.parse(line);
    Object.assign(attempts.get(attempt.id), attempt, { isBrief: false });
  }
  return attempts;
}

function briefAt(columns, at) {
  const brief = { isBrief: true };
  for (const name in columns) brief[name] = columns[name][at];
  brief.parents = JSON.parse(brief.parents);
  brief.feedback ??= brief.cause;
  return brief;
}

function inflate(base64) {
  const bytes = Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).text();
}
