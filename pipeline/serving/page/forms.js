// The fields for results: those of a round's tests, and those of the chart.
import { byId, element, quiet } from "./dom.js";
import { columns, features, policy } from "./case.js";
import { money, price } from "./wording.js";

const controlsIn = (parent) => [...parent.querySelectorAll("[data-column]")];
export const typedIn = (parent) => controlsIn(parent).map((control) => [control.dataset.column, control.value.trim() || null]);

function field(name, value) {
  const { kind, categories, unit, hint } = columns.get(name);
  const choices = { categorical: categories, yes_no: ["yes", "no"] }[kind];
  // Text and not a number field, which would refuse <5, 120/80 and decimal commas.
  const control = choices
    ? element("select", {}, ...["", ...choices].map((choice) => new Option(choice, choice)))
    : element("input", { type: kind === "date" ? "date" : "text", spellcheck: false });
  const help = choices ? unit : hint.replace(/^(a number, |YYYY-MM-DD(, )?)/, "");
  return labelled(name, control, value, element("span", {}, name, help && " ", help && quiet(`(${help})`)));
}

function patchField({ name, size, top, left }, value) {
  const placeholder = `${size * size * policy.image.channels} numbers from 0 to 255`;
  const title = `${size} × ${size} pixels, ${top} from the top, ${left} from the left`;
  return labelled(name, element("input", { placeholder }), value, title);
}

function labelled(column, control, value, title) {
  control.dataset.column = column;
  control.value = value ?? "";
  return element("label", {}, title, control);
}

function picture({ size, top, left }) {
  const { height, width } = policy.image;
  const patch = element("span", {});
  const frame = element("div", { className: "picture" }, patch);
  frame.style.aspectRatio = `${width} / ${height}`;
  Object.assign(patch.style, {
    top: `${(100 * top) / height}%`,
    left: `${(100 * left) / width}%`,
    height: `${(100 * size) / height}%`,
    width: `${(100 * size) / width}%`,
  });
  return frame;
}

// `taken` holds the columns that have a result, or a field in another test; this adds its own.
function testFields(test, answer, kept, taken, onRemove) {
  const feature = features.get(test);
  const typed = new Map(Object.entries(kept.typed));
  const charted = feature.columns.filter((name) => answer.chart.includes(name));
  const fields = policy.image
    ? [patchField(feature, typed.get(test))]
    : feature.columns.filter((name) => !taken.has(name)).map((name) => field(name, typed.get(name)));
  feature.columns.forEach((name) => taken.add(name));
  const detail = [policy.priced && priceText(feature, answer), feature.minutes && `${feature.minutes} min`];
  const absent = element("input", { type: "checkbox", checked: kept.absent[test] === true });
  const remove = { type: "button", ariaLabel: `Not ordered: ${test}`, onclick: () => onRemove(test) };
  const box = element(
    "fieldset",
    {},
    element("legend", {}, test, " ", quiet(detail.filter(Boolean).join(" · "))),
    policy.image && picture(feature),
    charted.length > 0 && quiet(`In the chart: ${charted.join(", ")}`, "p"),
    element("div", { className: "fields" }, ...fields),
    element(
      "div",
      { className: "buttons" },
      element("label", { className: "tick" }, absent, "Cannot be had"),
      onRemove && element("button", remove, "Not ordered"),
    ),
  );
  box.dataset.test = test;
  absent.oninput = () => controlsIn(box).forEach((control) => (control.disabled = absent.checked));
  absent.oninput();
  return box;
}

export function showTests(tests, answer, kept, onRemove) {
  const taken = new Set([...answer.chart, ...answer.results]);
  byId("tests").replaceChildren(...tests.map((test) => testFields(test, answer, kept, taken, tests.length > 1 && onRemove)));
}

// Where panels overlap, the server charges for the cheapest tests that bring the results.
const overlap = !policy.image && policy.features.flatMap((one) => one.columns).length > columns.size;
const dueFee = ({ name, price, group_fee }, answer) => (answer.affordable[name] > price ? group_fee : 0);
export const priceText = (one, answer) => (dueFee(one, answer) ? `price ${money(one.price)} + ${one.group} fee` : price(one.price));

// What Record will charge for the tests on show. One that cannot be had is free.
export function charge(answer, budget) {
  const bought = typedTests().filter((test) => !test.absent).map((test) => features.get(test.name));
  const fees = new Map(bought.filter((one) => dueFee(one, answer)).map((one) => [one.group, one.group_fee]));
  const total = [...bought.map((one) => one.price), ...fees.values()].reduce((sum, amount) => sum + amount, 0);
  const shares = [...fees].map(([group, fee]) => `the ${group} fee of ${money(fee)}`).join(" and ");
  const over = answer.spent + total > budget + 1e-7 ? ` Only ${money(budget - answer.spent)} of the budget is left.` : "";
  return total && policy.priced ? `This will cost ${overlap ? "at most " : ""}${money(total)}${shares && `, with ${shares}`}.${over}` : "";
}

// The columns that have no result yet. "120/80" also answers for the second number.
export function awaited({ values, absent }) {
  const paired = (text, name) => text?.includes("/") && columns.get(name)?.hint.startsWith("two numbers");
  const names = absent ? [] : Object.keys(values);
  return names.filter((name, at) => !values[name] && !paired(values[names[at - 1]], names[at - 1]));
}

// A test is {name, values, absent}.
export const typedTests = () =>
  [...byId("tests").children].map((box) => {
    const absent = box.querySelector("[type=checkbox]").checked;
    const values = Object.fromEntries(typedIn(box).map(([column, value]) => [column, absent ? null : value]));
    return { name: box.dataset.test, values, absent };
  });

export function showChart(values, entered) {
  const typed = new Map(Object.entries(values));
  byId("chart-fields").replaceChildren(...[...columns.keys()].map((name) => field(name, typed.get(name))));
  for (const control of controlsIn(byId("chart-fields"))) {
    control.disabled = entered.has(control.dataset.column);
  }
}

// The first field that can be typed in, of those whose column is `wanted`.
export const firstField = (parent, wanted = () => true) =>
  controlsIn(parent).find((control) => !control.disabled && wanted(control.dataset.column));
