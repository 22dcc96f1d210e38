// The policy that this page was opened with, the one request that it makes, and the case.
import { say } from "./dom.js";

const [PATIENCE, RETRY] = [20_000, 2_000]; // milliseconds

// No button can work without it, so this goes on until the server answers.
async function described() {
  for (;;) {
    const response = await fetch("policy", { signal: AbortSignal.timeout(PATIENCE) }).catch(() => null);
    const description = await response?.json().catch(() => null);
    if (description?.features) return description;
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
  const headers = { "Content-Type": "application/json" };
  const signal = AbortSignal.timeout(PATIENCE); // the buttons wait for the answer
  const response = await fetch("next", { method: "POST", headers, body, signal }).catch(() => {
    throw new Error("The server cannot be reached. What you entered is still here; try again.");
  });
  if (response.status === 409) {
    throw new Error("The server now runs another policy. Print or save the record, and start a new case.");
  }
  const answer = await response.json().catch(() => ({}));
  if (!response.ok || !answer.policy) throw new Error(answer.error ?? `The server answered with status ${response.status}.`);
  return answer;
}

// A case is a list of events, kept in this tab alone. Each has one of `chart`, `limits` or `tests`,
// with its time and what the page showed before and after it.

const KEY = `afa case ${location.pathname}`;
const empty = () => ({ policy: policy.policy.id, events: [], reference: "", draft: null });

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
    if (stored?.policy === policy.policy.id) return { kept: stored, dropped: false };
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
