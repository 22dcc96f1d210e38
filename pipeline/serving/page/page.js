// What the page does when it is used. A change is kept only once the server has accepted it.
import { advance, forget, policy, requestFor, restore, store } from "./case.js";
import { byId, confirmed, element, row, say } from "./dom.js";
import { firstField, showChart, showTests, typedChart, typedTests } from "./forms.js";
import { saveRecord, showRecord } from "./record.js";
import { DECISION, ENDINGS, belief, confidencePercent, decisionRule, decisionText } from "./wording.js";
import { likeliest, money, percent, price, span } from "./wording.js";

const main = document.querySelector("main");
const { kept, dropped } = restore();
let answer;

function notify(...more) {
  say("notice", [answer?.warning, ...more].filter(Boolean).join("\n"));
}

function keep() {
  if (!store(kept)) notify("This browser does not let the tab keep the case: a reload will lose it.");
}

// What has been typed but not recorded survives a reload too, since a round's results trickle in.
function keepDraft() {
  kept.draft = { tests: typedTests(), chart: typedChart() };
  keep();
}

function showError(form, message, field) {
  // Beside the form's own button, and never among the fields, which are replaced.
  form.querySelector(":scope > button").before(byId("error"));
  say("error", message);
  document.querySelectorAll("[aria-invalid]").forEach((marked) => (marked.ariaInvalid = null));
  if (!message) return;
  if (field) field.ariaInvalid = "true";
  field?.focus();
  byId("error").scrollIntoView({ block: "nearest" });
}

function showEntry(tests) {
  const offered = new Map(Object.entries(answer.affordable));
  const shown = tests.filter((test) => offered.has(test.name));
  showTests(shown, answer, (name) => edit(typedTests().filter((test) => test.name !== name)));
  byId("record").hidden = shown.length === 0;
  byId("record").textContent = shown.length > 1 ? "Record these" : "Record";

  shown.forEach((test) => offered.delete(test.name));
  const option = ([name, cost]) => new Option(policy.priced ? `${name} (${price(cost)})` : name, name);
  byId("feature").replaceChildren(...[...offered].map(option));
  byId("other").hidden = offered.size === 0;
  const adds = policy.rounds || !shown.length;
  const title = adds ? "Another test in this round" : "Another test in its place";
  say("other-title", shown.length ? title : "Enter a test all the same");
  say("choose", adds ? "Add" : "Switch");
}

function edit(tests, focused = "firstChild") {
  showEntry(tests);
  keepDraft();
  if (byId("tests")[focused]) firstField(byId("tests")[focused])?.focus();
}

// Over the range of the training rows.
function intervalBar({ decision, interval: [low, high] }) {
  const { least, most } = policy.number;
  const share = (length) => `${(100 * length) / (most - least)}%`;
  const [band, mark] = [element("span"), element("b")];
  Object.assign(band.style, { left: share(low - least), width: share(high - low) });
  mark.style.left = share(decision - least);
  return element("div", { className: "interval", ariaHidden: "true" }, band, mark);
}

function beliefRows(answer) {
  if (policy.number) return [row("90% interval", intervalBar(answer), span(answer.interval))];
  return likeliest(answer).map(([label, value]) =>
    row(label, element("progress", { value, ariaHidden: "true" }), percent(value)),
  );
}

// The order or the decision, its reason, the spend and the probabilities.
function showAdvice(answer, budget) {
  const decision = decisionText(answer);
  const order = answer.round.map((offer) => offer.name).join(", ");
  say("advice", answer.stopped ? `${DECISION}: ${decision}` : `Next: ${order}`);
  say("ending", ENDINGS[answer.stopped] ?? "");
  byId("ending").dataset.stopped = answer.stopped ?? "";
  say("reason", answer.reason);
  say("spent", `Spent ${money(answer.spent)} of ${money(budget)}`);
  say("leaning", (answer.stopped ? "" : `Deciding now would give: ${decision}. `) + decisionRule(answer));
  byId("probabilities").replaceChildren(...beliefRows(answer));
}

function show() {
  const request = requestFor(kept.events);
  const typed = new Map((kept.draft?.tests ?? []).map((test) => [test.name, test]));
  const suggested = answer.round.map(({ name }) => typed.get(name) ?? { name, values: {} });
  showAdvice(answer, request.budget);
  showEntry(kept.draft?.replanned || !kept.draft ? suggested : kept.draft.tests);
  showChart(kept.draft?.chart ?? request.chart, new Set(request.known.flatMap(Object.keys)));
  showRecord(kept, answer);
  say("chart-count", answer.chart.length ? `(${answer.chart.length} entered)` : "(none entered)");
  byId("budget").value = request.budget;
  byId("confidence").value = request.confidence ? confidencePercent(request.confidence) : "";
  byId("width").value = request.width ?? "";
  byId("undo").disabled = kept.events.length === 0;
}

// Ignores a second press while the first is under way. No failure passes in silence.
async function exclusively(action) {
  if (main.ariaBusy === "true") return;
  main.ariaBusy = "true";
  try {
    await action();
  } catch (error) {
    notify("The page has failed. Reload it, and check that the record holds the last entry.");
    reportError(error);
  } finally {
    main.ariaBusy = "false";
  }
}

async function attempt(form, events, prefix) {
  try {
    const next = await advance(requestFor(events));
    showError(form, "");
    return next;
  } catch ({ message }) {
    showError(form, prefix + message, firstField(form, (column) => message.includes(`'${column}'`)));
    return null;
  }
}

function accept(events, next, draft) {
  Object.assign(kept, { events, draft });
  answer = next;
  notify();
  keep();
  show();
  byId("advice").scrollIntoView({ block: "nearest" });
  (firstField(byId("tests")) ?? byId("advice")).focus();
}

async function add(form, change) {
  const next = await attempt(form, [...kept.events, change], "Not recorded. ");
  if (!next) return;
  const unusual = Object.keys(next.unusual).filter((column) => next.unusual[column] !== answer.unusual[column]);
  const questions = unusual.map((column) => next.unusual[column]);
  if (unusual.length && !(await confirmed("Check this value", questions, "It is right", "Correct it"))) {
    firstField(form, (column) => unusual.includes(column))?.focus();
    return;
  }
  const shown = { advice: answer.reason, before: belief(answer), after: belief(next), spent: next.spent };
  if (!change.tests) form.closest("details").open = false;
  // A new chart or budget may change the order; results typed for tests that stay in it are kept.
  const draft = change.tests ? null : { tests: typedTests(), replanned: true };
  accept([...kept.events, { ...change, ...shown, unusual, time: Date.now() }], next, draft);
}

// Until this has worked, Record tries it again, and Undo takes back an entry that is now refused.
async function load() {
  byId("undo").disabled = kept.events.length === 0;
  try {
    answer = await advance(requestFor(kept.events));
  } catch ({ message }) {
    notify(`The case cannot be shown. ${message} Reload the page, undo the last entry, or start a new case.`);
    return;
  }
  notify(dropped && "The server now runs another policy, so the case that was in this tab has been cleared.");
  show();
}

function onSubmit(id, action) {
  byId(id).onsubmit = (event) => {
    event.preventDefault();
    exclusively(() => (answer ? action(byId(id)) : load()));
  };
}

onSubmit("entry", (form) => {
  const tests = typedTests();
  const blank = tests.find((test) => !test.absent && !Object.values(test.values).some(Boolean));
  if (!blank) return tests.length && add(form, { tests });
  const field = firstField(form, (column) => Object.hasOwn(blank.values, column));
  showError(form, `Enter a result for ${blank.name}, or tick “Cannot be had”.`, field);
});
onSubmit("other", () => {
  edit([...(policy.rounds ? typedTests() : []), { name: byId("feature").value, values: {} }], "lastChild");
});
onSubmit("chart-form", (form) => {
  const before = new Map(Object.entries(requestFor(kept.events).chart));
  const changed = Object.entries(typedChart()).filter(([column, value]) => value !== (before.get(column) ?? null));
  if (changed.length) return add(form, { chart: Object.fromEntries(changed) });
  showError(form, "Nothing has been changed.");
});
onSubmit("limits-form", (form) => {
  const typed = byId("confidence").value;
  const confidence = typed === "" ? policy.confidence : typed / 100;
  const width = byId("width").value === "" ? policy.number?.width : byId("width").valueAsNumber;
  return add(form, { limits: { budget: byId("budget").valueAsNumber, confidence, width } });
});
byId("entry").oninput = byId("chart-form").oninput = keepDraft;

byId("undo").onclick = () =>
  exclusively(async () => {
    const [events, { tests }] = [kept.events.slice(0, -1), kept.events.at(-1)];
    const next = await attempt(byId("entry"), events, "");
    if (next) accept(events, next, tests ? { tests } : null); // back in their fields, to correct
  });
byId("restart").onclick = async () => {
  const loss = ["What was entered will be cleared. Print or save the record first, if you need it."];
  if (kept.events.length && !(await confirmed("Start a new case?", loss, "Clear it", "Keep this case"))) return;
  forget();
  location.reload(); // which also meets a policy that has been replaced
};
byId("reference").oninput = () => {
  kept.reference = byId("reference").value;
  keep();
  if (answer) showRecord(kept, answer);
};
onbeforeprint = () => answer && showRecord(kept, answer); // for its time
byId("print").onclick = () => print();
byId("save").onclick = () => {
  onbeforeprint();
  saveRecord();
};

say("title", `${policy.number ? "Predicting" : "Deciding"} ${policy.label}`);
byId(policy.number ? "confidence" : "width").closest("label").hidden = true;
byId("chart").hidden = Boolean(policy.image);
byId("reference").value = kept.reference;
await load();
main.ariaBusy = "false";
