// The case lives here, not on the server. Names and values only ever reach the page as text.
const byId = (id) => document.getElementById(id);
const main = document.querySelector("main");
const policy = await (await fetch("policy")).json();
const features = new Map(policy.features.map((feature) => [feature.name, feature]));
const columns = new Map(policy.columns.map((column) => [column.name, column]));
const MOST_CLASSES_SHOWN = 10;

let entries = []; // {name, values}, in the order of observation
let limits = { budget: policy.budget, confidence: policy.confidence };

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const row = (...cells) => element("tr", {}, ...cells.map((cell) => element("td", {}, cell)));
const money = (amount) =>
  amount.toLocaleString("en", { minimumFractionDigits: policy.priced ? 2 : 0, maximumFractionDigits: 6 });

function showError(message) {
  Object.assign(byId("error"), { textContent: message, hidden: !message });
}

// A change is kept only once the server has accepted it.
async function update(newEntries, newLimits = limits) {
  main.ariaBusy = "true";
  try {
    const body = JSON.stringify({ known: newEntries.map((entry) => entry.values), ...newLimits });
    const headers = { "Content-Type": "application/json" };
    const response = await fetch("next", { method: "POST", headers, body });
    if (response.ok) {
      [entries, limits] = [newEntries, newLimits];
      const answer = await response.json();
      showError(answer.warning ?? "");
      show(answer);
    } else {
      showError(response.status === 422 ? (await response.json()).error : await response.text());
    }
  } catch {
    showError("The server cannot be reached. What you entered is still here; try again.");
  }
  main.ariaBusy = "false";
}

function decisionRule() {
  if (policy.threshold) {
    const percent = (100 * policy.threshold.probability).toPrecision(3);
    return `${policy.threshold.class} is decided from ${percent}%, to keep the sensitivity.`;
  }
  return policy.penalties ? "Decisions weigh the penalties, so the likeliest class may not be chosen." : "";
}

function show(answer) {
  const { next, decision } = answer;
  byId("budget").value = limits.budget;
  byId("confidence").value = limits.confidence ? +(100 * limits.confidence).toFixed(6) : "";
  byId("advice").textContent = next ? `Next: ${next.name}` : `Decision: ${decision}`;
  byId("advice").classList.toggle("decided", !next);
  byId("spent").textContent = `Spent ${money(answer.spent)} of ${money(limits.budget)}`;
  byId("leaning").textContent =
    (next ? `Deciding now would give: ${decision}. ` : "") +
    decisionRule();
  const likeliest = Object.entries(answer.probabilities).sort((a, b) => b[1] - a[1]);
  byId("probabilities").replaceChildren(
    ...likeliest
      .slice(0, MOST_CLASSES_SHOWN)
      .map(([label, value]) => row(label, element("progress", { value }), `${(100 * value).toFixed(1)}%`)),
  );
  showHistory(answer.steps);

  const offers = Object.entries(answer.affordable).map(
    ([name, price]) => new Option(policy.priced ? `${name} (${price ? money(price) : "free"})` : name, name),
  );
  byId("feature").replaceChildren(...(next ? [] : [new Option("None needed", "")]), ...offers);
  byId("feature").value = next ? next.name : "";
  byId("entry").hidden = offers.length === 0;
  byId("undo").disabled = entries.length === 0;
  showFields();
}

function showHistory(steps) {
  const spentAfter = new Map(steps.map((step) => [step.feature, step.spent]));
  byId("history").replaceChildren(
    ...entries.map(({ name, values }) => {
      const given = Object.entries(values).filter(([, value]) => value !== null);
      const shown = given.map(([column, value]) => (column === name ? value : `${column}: ${value}`));
      const paid = given.length > 0 && spentAfter.has(name);
      const spent = paid ? `${money(spentAfter.get(name))} in all` : "no charge";
      return row(name, shown.join("; ").slice(0, 200) || "cannot be had", spent);
    }),
  );
}

function showFields() {
  const feature = features.get(byId("feature").value);
  byId("fields").replaceChildren(...(feature ? feature.columns.map((name) => field(feature, name)) : []));
  byId("record").disabled = byId("unavailable").disabled = !feature;
  byId("picture").hidden = !(feature && policy.image);
  if (feature && policy.image) {
    const { height, width } = policy.image;
    byId("picture").style.aspectRatio = `${width} / ${height}`;
    Object.assign(byId("patch").style, {
      top: `${(100 * feature.top) / height}%`,
      left: `${(100 * feature.left) / width}%`,
      height: `${(100 * feature.size) / height}%`,
      width: `${(100 * feature.size) / width}%`,
    });
  }
}

function field(feature, name) {
  if (policy.image) {
    const { size, top, left } = feature;
    const placeholder = `${size * size * policy.image.channels} numbers from 0 to 255`;
    const title = `${size} × ${size} pixels, ${top} from the top, ${left} from the left`;
    return element("label", {}, title, element("input", { placeholder }));
  }
  const { kind, categories } = columns.get(name);
  const choices = { categorical: categories, yes_no: ["yes", "no"] }[kind];
  const control = choices
    ? element("select", {}, ...["", ...choices].map((choice) => new Option(choice, choice)))
    : element("input", { type: kind === "date" ? "date" : "text" });
  return element("label", {}, name, control);
}

const controls = () => [...byId("fields").querySelectorAll("input, select")];

async function enter(typed) {
  if (main.ariaBusy === "true") return;
  const { name, columns: names } = features.get(byId("feature").value);
  const values = Object.fromEntries(names.map((column, index) => [column, typed[index] || null]));
  await update([...entries, { name, values }]);
  controls()[0]?.focus();
}

byId("entry").onsubmit = (event) => {
  event.preventDefault();
  const typed = controls().map((control) => control.value.trim());
  if (typed.some(Boolean)) enter(typed);
  else showError("Enter a value, or press “Cannot be had”.");
};
byId("limits").onsubmit = (event) => {
  event.preventDefault();
  const percent = byId("confidence").value;
  const confidence = percent === "" ? policy.confidence : percent / 100;
  update(entries, { budget: byId("budget").valueAsNumber, confidence });
};
byId("unavailable").onclick = () => enter([]);
byId("feature").onchange = showFields;
byId("undo").onclick = () => update(entries.slice(0, -1));
byId("restart").onclick = () => update([]);
byId("title").textContent = `Deciding ${policy.label}`;
await update([]);
