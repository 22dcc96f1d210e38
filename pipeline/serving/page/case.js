// A case is a list of events, kept in this tab alone. Each has one of `chart`, `limits` or `tests`,
// with its time and what the page showed before and after it.
import { policy } from "./server.js";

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
