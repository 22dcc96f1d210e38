import { policy } from "./case.js";

const MOST_CLASSES_SHOWN = 10;

export const ENDINGS = {
  decided: "The policy asks for no more tests.",
  budget: "The budget ran out; doubt may remain.",
  rounds: "The rounds ran out; doubt may remain.",
  unavailable: "No test is left to be had; doubt may remain.",
};

export const money = (amount) =>
  amount.toLocaleString("en", { minimumFractionDigits: policy.priced ? 2 : 0, maximumFractionDigits: 6 });
export const price = (amount) => (amount ? `price ${money(amount)}` : "free");

// Never 0% or 100%, which no model can vouch for.
export function percent(probability) {
  if (probability < 0.001) return "<0.1%";
  return probability > 0.999 ? ">99.9%" : `${(100 * probability).toFixed(1)}%`;
}

export const confidencePercent = (confidence) => +(100 * confidence).toFixed(6);

export const likeliest = (answer) =>
  Object.entries(answer.probabilities)
    .sort((a, b) => b[1] - a[1])
    .slice(0, MOST_CLASSES_SHOWN);

export const figure = (value) => {
  const digits = policy.number.decimals;
  return value.toLocaleString("en", { minimumFractionDigits: digits, maximumFractionDigits: digits });
};
export const span = (interval) => interval.map(figure).join(" to ");

export const DECISION = policy.number ? "Prediction" : "Decision";
export const decisionText = (answer) => (policy.number ? figure(answer.decision) : className(answer.decision, answer));
// What the record shows before and after an entry.
export const belief = (answer) => (policy.number ? answer.decision : answer.probabilities);

// JSON spells the class True as true, and 1.0 as 1; the keys of `probabilities` are as Python does.
export function className(label, answer) {
  const same = (key) => (typeof label === "number" ? Number(key) === label : key.toLowerCase() === `${label}`);
  return typeof label === "string" ? label : Object.keys(answer.probabilities).find(same);
}

export function decisionRule(answer) {
  if (!policy.threshold && !policy.penalties) return "";
  if (!policy.decides_from) return "Decisions weigh the penalties, so the likeliest class may not be chosen.";
  const from = +(100 * policy.decides_from.probability).toPrecision(3);
  const name = `“${className(policy.decides_from.class, answer)}”`;
  const cause = policy.threshold ? `to keep the sensitivity for ${name}` : "given the penalties";
  return `The threshold for ${name} is ${from}%, ${cause}.`;
}
