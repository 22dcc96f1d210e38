// The policy that this page was opened with, and the one request that it makes.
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
