// The policy that this page was opened with, the one request that it makes, and the case.
import { byId, say } from "./dom.js";

const [SLOW, PATIENCE, RETRY] = [1_500, 20_000, 2_000]; // milliseconds

// The status and the JSON; null if none came. A slow request shows itself, and can be sent again.
async function ask(route, options) {
  const again = new AbortController();
  const timer = setTimeout(() => (byId("waiting").hidden = false), SLOW);
  byId("retry").onclick = () => again.abort("again");
  const limit = setTimeout(() => again.abort(), PATIENCE);
  try {
    const response = await fetch(route, { ...options, signal: again.signal });
    const isJson = response.headers.get("Content-Type")?.includes("json");
    return { status: response.status, body: isJson ? await response.json() : {} };
  } catch {
    return again.signal.reason === "again" ? ask(route, options) : null;
  } finally {
    [timer, limit].forEach(clearTimeout);
    byId("waiting").hidden = true;
  }
}

// No button can work without it, so this goes on until the server answers.
async function described() {
  for (;;) {
    const reply = await ask("policy");
    if (reply?.body.features) return reply.body;
    say("notice", "The server cannot be reached. Trying again.");
    await new Promise((resolve) => setTimeout(resolve, RETRY));
  }
}

export const policy = await described();
export const features = new Map(policy.features.map((feature) => [feature.name, feature]));
export const columns = new Map(policy.columns.map((column) => [column.name, column]));

// Throws an error whose message is for the user.
export async function advance(request) {
  const body = JSON.stringify({ ...request, whole_rounds: true, policy_id: policy.policy.id });
  const reply = await ask("next", { method: "POST", headers: { "Content-Type": "application/json" }, body });
  if (!reply) throw new Error("The server cannot be reached. What you entered is still here; try again.");
  if (reply.status === 409) {
    throw new Error("The server now runs another policy. Print or save the record, and start a new case.");
  }
  if (reply.status === 200 && reply.body.policy) return reply.body;
  throw new Error(reply.body.error ?? `The server answered with status ${reply.status}.`);
}

// A case is a list of events, kept in this tab alone. Each has one of `chart`, `limits` or `tests`,
// with its time and what the page showed before and after it. What is typed but not recorded lies
// beside them, whatever fields are on show: `typed` and `charted` by column, and `absent` by test.
// `round` names the tests on show, where they are not the policy's.

const KEY = `afa case ${location.pathname}`;
const empty = () => ({ policy: policy.policy.id, events: [], reference: "", typed: {}, charted: {}, absent: {}, round: null });

export function requestFor(events) {
  const all = (key) => events.filter((event) => event[key]).map((event) => event[key]);
  const chart = new Map(all("chart").flatMap(Object.entries)); // a later value corrects an earlier
  return {
    chart: Object.fromEntries([...chart].filter(([, value]) => value !== null)),
    known: all("tests").map((tests) => Object.fromEntries(tests.flatMap((test) => Object.entries(test.values)))),
    ...(all("limits").at(-1) ?? { budget: policy.budget, confidence: policy.confidence, width: policy.number?.width }),
  };
}

// `dropped` says that there was a case, but for another policy.
export function restore() {
  try {
    const stored = JSON.parse(sessionStorage.getItem(KEY));
    if (stored?.policy === policy.policy.id) return { kept: { ...empty(), ...stored }, dropped: false };
    forget();
    return { kept: empty(), dropped: Boolean(stored) };
  } catch {
    return { kept: empty(), dropped: false };
  }
}

// False if the browser refuses.
export function store(kept) {
  try {
    sessionStorage.setItem(KEY, JSON.stringify(kept));
    return true;
  } catch {
    forget(); // or a reload would bring back an earlier state
    return false;
  }
}

export function forget() {
  try {
    sessionStorage.removeItem(KEY);
  } catch {
    // Storage is switched off, so it holds nothing.
  }
}
