// What the page does when it is used. A change is kept only once the server has accepted it.
import { advance, features, forget, policy, requestFor, restore, store } from "./case.js";
import { byId, confirmed, element, row, say } from "./dom.js";
import { awaited, charge, firstField, priceText, showChart, showTests, typedIn, typedTests } from "./forms.js";
import { saveRecord, showRecord } from "./record.js";
import { belief, cautions, confidencePercent, decisionRule, decisionText, ending } from "./wording.js";
import { likeliest, money, percent, span, terms, verdict } from "./wording.js";

const main = document.querySelector("main");
const { kept, dropped } = restore();
let answer;

function notify(...more) {
  say("notice", [answer?.warning, ...more].filter(Boolean).join("\n"));
}

function keep() {
  if (!store(kept)) notify("This browser does not let the tab keep the case: a reload will lose it.");
}

// A round's results trickle in, so what is typed stays until it is recorded or discarded.
function keepDraft() {
  const chart = new Map(Object.entries(requestFor(kept.events).chart));
  Object.assign(kept.typed, Object.fromEntries(typedIn(byId("tests"))));
  typedTests().forEach(({ name, absent }) => (kept.absent[name] = absent));
  const changed = ([column, value]) => value !== (chart.get(column) ?? null);
  kept.charted = Object.fromEntries(typedIn(byId("chart-fields")).filter(changed));
  keep();
  showDraft();
}

// Typed results that are neither on show nor used.
function setAside() {
  const shown = [...typedIn(byId("tests")).map(([column]) => column), ...answer.chart, ...answer.results];
  return Object.entries(kept.typed).filter(([column, value]) => value && !shown.includes(column));
}

function showDraft() {
  const [aside, unused] = [setAside(), Object.keys(kept.charted).length];
  say("charge", charge(answer, requestFor(kept.events).budget));
  say("aside-text", `Typed, but not recorded: ${aside.map((entry) => entry.join(" ")).join("; ")}.`);
  byId("aside").hidden = aside.length === 0;
  say("chart-count", `(${answer.chart.length || "none"} entered${unused ? `; ${unused} typed, but not yet used` : ""})`);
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
  // A test whose columns all come with a panel on show would bring nothing.
  const within = (name, other) => features.get(name).columns.every((column) => features.get(other).columns.includes(column));
  const shown = tests.filter((name, at) => offered.has(name) && !tests.slice(at + 1).some((other) => within(name, other)));
  showTests(shown, answer, kept, (name) => edit(shown.filter((other) => other !== name)));
  byId("record").hidden = shown.length === 0;
  byId("record").textContent = shown.length > 1 ? "Record these" : "Record";

  const covered = (name) => shown.some((other) => (policy.rounds ? within(name, other) : name === other));
  [...offered.keys()].filter(covered).forEach((name) => offered.delete(name));
  const option = ([name]) => new Option(policy.priced ? `${name} (${priceText(features.get(name), answer)})` : name, name);
  byId("feature").replaceChildren(...[...offered].map(option));
  byId("other").hidden = offered.size === 0;
  const adds = policy.rounds || !shown.length;
  const title = adds ? "Another test in this round" : "Another test in its place";
  say("other-title", shown.length ? title : "Enter a test all the same");
  say("choose", adds ? "Add" : "Switch");
}

function edit(tests, focused = "firstChild") {
  showEntry((kept.round = tests));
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
  say("advice", answer.stopped ? `${verdict(answer)}: ${decision}` : `Next: ${order}`);
  const { text, tone } = ending(answer);
  say("ending", text);
  byId("ending").dataset.tone = tone;
  byId("alerts").replaceChildren(...cautions(answer).map((line) => element("p", {}, line)));
  byId("alerts").hidden = cautions(answer).length === 0;
  const stated = [...answer.alerts.map((alert) => `${alert.text} `), `${text} `]; // in the banners
  say("reason", stated.reduce((reason, sentence) => (reason.startsWith(sentence) ? reason.slice(sentence.length) : reason), answer.reason));
  say("spent", `Spent ${money(answer.spent)} of ${money(budget)}`);
  say("leaning", (answer.stopped ? "" : `Deciding now would give: ${decision}. `) + decisionRule(answer));
  byId("probabilities").replaceChildren(...beliefRows(answer));
}

function show() {
  const request = requestFor(kept.events);
  // What a panel lacked may still come, and then goes into the chart.
  const closed = kept.events
    .flatMap((event) => event.tests ?? [])
    .flatMap((test) => Object.keys(test.values).filter((column) => !awaited(test).includes(column)));
  showAdvice(answer, request.budget);
  showEntry(kept.round ?? answer.round.map((offer) => offer.name));
  showChart({ ...request.chart, ...kept.charted }, new Set(closed));
  showDraft();
  showRecord(kept, answer);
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

function accept(events, next, round) {
  Object.assign(kept, { events, round });
  answer = next;
  notify();
  keep();
  show();
  (firstField(byId("tests")) ?? byId("advice")).focus();
  byId(byId("alerts").hidden ? "advice" : "alerts").scrollIntoView({ block: "nearest" });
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
  Object.keys(change.chart ?? {}).forEach((column) => delete kept.charted[column]);
  for (const { name, values } of change.tests ?? []) {
    delete kept.absent[name];
    Object.keys(values).forEach((column) => delete kept.typed[column]);
  }
  // A new chart or budget may change the order, but a test with a typed result stays on show.
  const begun = change.tests ? [] : typedTests().filter((test) => Object.values(test.values).some(Boolean));
  const round = [...new Set([...begun, ...(policy.rounds ? next.round : [])].map((test) => test.name))];
  const stays = begun.some((test) => Object.hasOwn(next.affordable, test.name));
  accept([...kept.events, { ...change, ...shown, unusual, time: Date.now() }], next, stays ? round : null);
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

onSubmit("entry", async (form) => {
  const tests = typedTests();
  const fieldOf = (wanted) => firstField(form, (column) => wanted.includes(column));
  const [pending] = tests.flatMap((test) => Object.entries(test.values)).find(([, text]) => /^pending$/i.test(text)) ?? [];
  if (pending) {
    const wait = `Nothing is recorded while ${pending} is pending. What you typed is kept: record it once the result is in.`;
    return showError(form, wait, fieldOf([pending]));
  }
  const blank = tests.find((test) => !test.absent && !Object.values(test.values).some(Boolean));
  if (blank) return showError(form, `Enter a result for ${blank.name}, or tick “Cannot be had”.`, fieldOf(awaited(blank)));
  const lacking = tests.flatMap(awaited);
  const question = [`There is no result for ${lacking.join(", ")}.`];
  if (lacking.length && !(await confirmed("Part of a panel is empty", question, "It cannot be had", "Enter it"))) {
    return fieldOf(lacking).focus();
  }
  return tests.length && add(form, { tests });
});
onSubmit("other", () => {
  edit([...(policy.rounds ? typedTests().map((test) => test.name) : []), byId("feature").value], "lastChild");
});
onSubmit("chart-form", (form) =>
  Object.keys(kept.charted).length ? add(form, { chart: { ...kept.charted } }) : showError(form, "Nothing has been changed."),
);
onSubmit("limits-form", (form) => {
  const typed = byId("confidence").value;
  const confidence = typed === "" ? policy.confidence : typed / 100;
  const width = byId("width").value === "" ? policy.number?.width : byId("width").valueAsNumber;
  return add(form, { limits: { budget: byId("budget").valueAsNumber, confidence, width } });
});
byId("entry").oninput = byId("chart-form").oninput = keepDraft;

byId("undo").onclick = () =>
  exclusively(async () => {
    const [events, { tests, chart }] = [kept.events.slice(0, -1), kept.events.at(-1)];
    const next = await attempt(byId("entry"), events, "");
    if (!next) return;
    // Back in their fields, to correct.
    kept.charted = { ...chart, ...kept.charted };
    for (const { name, values, absent } of tests ?? []) {
      Object.assign(kept.typed, values);
      kept.absent[name] = absent;
    }
    if (chart) byId("chart").open = true;
    accept(events, next, tests?.map((test) => test.name) ?? null);
  });
byId("discard").onclick = () => {
  setAside().forEach(([column]) => delete kept.typed[column]);
  keepDraft();
};
byId("restart").onclick = async () => {
  const loss = ["What was entered will be cleared. Print or save the record first, if you need it."];
  const begun = kept.events.length || Object.values({ ...kept.typed, ...kept.charted }).some(Boolean);
  if (begun && !(await confirmed("Start a new case?", loss, "Clear it", "Keep this case"))) return;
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
byId("terms").append(...terms().map((line) => element("li", {}, line)));
byId("reference").value = kept.reference;
await load();
main.ariaBusy = "false";
