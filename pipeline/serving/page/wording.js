import { policy } from "./case.js";

const [MOST_CLASSES_SHOWN, MOST_PENALTIES_SHOWN] = [10, 6];

const ENDINGS = {
  decided: "The policy asks for no more tests.",
  budget: "The budget ran out; doubt may remain.",
  rounds: "The rounds ran out; doubt may remain.",
  unavailable: "No test is left to be had; doubt may remain.",
};

export function ending(answer) {
  if (!answer.stopped) return { text: "", tone: "" };
  if (cautions(answer).length) return { text: "A clinician must see this case: the model's estimate does not clear it.", tone: "alert" };
  if (!answer.chart.length && !answer.results.length)
    return { text: "No result has been entered, so this says little about this case.", tone: "doubt" };
  return { text: ENDINGS[answer.stopped], tone: answer.stopped === "decided" ? "plain" : "doubt" };
}

// A policy of an earlier format has no alerts, but still queries a far-out value.
export function cautions({ alerts, unusual }) {
  const queried = Object.entries(unusual).filter(([column]) => !alerts.some((alert) => alert.columns.includes(column)));
  return [...alerts.map((alert) => alert.text), ...queried.map(([, query]) => query.replace(/ Is it right\?$/, ""))];
}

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
export const verdict = (answer) => (cautions(answer).length ? "The model's estimate" : DECISION);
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

// The fees and the penalties that the advice rests on, a sentence each.
export function terms() {
  const fees = new Map(policy.features.filter((one) => one.group_fee).map((one) => [one.group, one.group_fee]));
  const once = policy.rounds ? "once in each round that needs it" : "once";
  const errors = (policy.penalties ?? []).flatMap((row, truth) =>
    row.map((penalty, decided) => ({ penalty, truth, decided })).filter(({ penalty }) => penalty),
  );
  const amounts = errors.map(({ penalty }) => penalty);
  const each = ({ penalty, truth, decided }) =>
    `Penalty for deciding “${policy.classes[decided]}” when it is “${policy.classes[truth]}”: ${money(penalty)}.`;
  return [
    ...[...fees].map(([group, fee]) => `The ${group} fee is ${money(fee)}, paid ${once}.`),
    ...(errors.length > MOST_PENALTIES_SHOWN
      ? [`Penalties for wrong decisions: ${money(Math.min(...amounts))} to ${money(Math.max(...amounts))}.`]
      : errors.map(each)),
    policy.number?.error_price && `Penalty for each unit of error: ${money(policy.number.error_price)}.`,
  ].filter(Boolean);
}
