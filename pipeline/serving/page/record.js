// The record of a case: on the page, on paper and in a file.
import { columns, policy, requestFor } from "./case.js";
import { byId, element, quiet, row } from "./dom.js";
import { awaited } from "./forms.js";
import { DECISION, cautions, className, confidencePercent, decisionRule, decisionText, ending } from "./wording.js";
import { figure, likeliest, money, percent, span, terms, verdict } from "./wording.js";

const MOST_LETTERS = 200; // of a value: a patch has hundreds of numbers

function limitsText({ budget, confidence, width }) {
  const stop = width ? `an interval of width ${width}` : confidence && `${confidencePercent(confidence)}% confidence`;
  return `a budget of ${money(budget)}` + (stop ? `, stopping at ${stop}` : "");
}

function valueText(column, value, unusual) {
  const unit = columns.get(column)?.unit;
  const shown = value.length > MOST_LETTERS ? `${value.slice(0, MOST_LETTERS)}…` : value;
  const withUnit = unit && /\d$/.test(value) ? `${shown} ${unit}` : shown; // it may have been typed
  return `${column}: ${withUnit}${unusual.includes(column) ? " (far out; confirmed)" : ""}`;
}

function lines({ chart, limits, tests, advice, unusual }) {
  if (limits) return [`Changed to ${limitsText(limits)}`];
  if (chart) {
    const text = ([column, value]) => (value === null ? `${column}: taken out` : valueText(column, value, unusual));
    return [Object.entries(chart).map(text).join("; "), quiet("Already in the chart")];
  }
  const results = tests.map(({ name, values }) => {
    const given = Object.entries(values).filter(([, value]) => value !== null);
    const lacking = given.length ? awaited({ values }) : [name];
    const texts = given.map(([column, value]) => valueText(column, value, unusual));
    return [...texts, ...lacking.map((column) => `${column}: cannot be had`)].join("; ");
  });
  return [...results, quiet(`Advice: ${advice}`)];
}

function history(events, about, withDates) {
  const clock = { timeStyle: "short", dateStyle: withDates ? "short" : undefined };
  const headings = ["Time", "Entered", "Spent", policy.number ? DECISION : `P(${about})`];
  const text = (belief) => (policy.number ? figure(belief) : percent(belief[about]));
  const rows = events.map((event) =>
    row(
      new Date(event.time).toLocaleString([], clock),
      element("div", {}, ...lines(event).map((line) => element("p", {}, line))),
      money(event.spent),
      `${text(event.before)} → ${text(event.after)}`,
    ),
  );
  return element(
    "table",
    { id: "history" },
    element("thead", {}, element("tr", {}, ...headings.map((text) => element("th", { scope: "col" }, text)))),
    element("tbody", {}, ...rows),
  );
}

export function showRecord({ events, reference }, answer) {
  const decision = decisionText(answer);
  const { id, method, afa } = policy.policy;
  const now = new Date();
  const facts = [
    ["Reference", reference.trim()],
    ...cautions(answer).map((text) => ["Alert", element("strong", { className: "alert" }, text)]),
    answer.stopped
      ? [verdict(answer), element("strong", {}, `${decision}. ${ending(answer).text}`)]
      : ["Not finished", `The policy asks for more. Deciding now would give: ${decision}.`],
    ["Reason", answer.stopped && answer.reason],
    ["Probabilities", likeliest(answer).map(([label, value]) => `${label}: ${percent(value)}`).join("; ")],
    ["90% interval", answer.interval && span(answer.interval)],
    ["Rules", [decisionRule(answer), ...terms()].join(" ").trim()],
    ["Warning", answer.warning],
    ["Spent", `${money(answer.spent)}, with ${limitsText(requestFor(events))}`],
    ["Policy", `${id} (${method}, afa ${afa})`],
    ["As of", now.toLocaleString([], { dateStyle: "medium", timeStyle: "long" })],
  ].filter(([, fact]) => fact);
  const about = className(policy.decides_from?.class ?? answer.decision, answer);
  const withDates = events.some((event) => new Date(event.time).toDateString() !== now.toDateString());
  byId("case-record").replaceChildren(
    element("h2", {}, `Case record: ${policy.label}`),
    element("dl", {}, ...facts.flatMap(([name, fact]) => [element("dt", {}, name), element("dd", {}, fact)])),
    events.length ? history(events, about, withDates) : quiet("Nothing has been entered.", "p"),
  );
}

// One file that needs no other. The browser escapes the text as it writes the elements out.
export function saveRecord() {
  const style = [...byId("record-style").sheet.cssRules].map((rule) => rule.cssText).join("\n");
  const page = `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Case record</title>
<style>${style}</style>
${byId("case-record").outerHTML}
</html>
`;
  const href = URL.createObjectURL(new Blob([page], { type: "text/html" }));
  const stamp = new Date().toISOString().replace(/[-:]|\.\d+/g, "");
  element("a", { href, download: `case-${stamp}.html` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
