// The fields for results: those of a round's tests, and those of the chart.
import { byId, element, quiet } from "./dom.js";
import { columns, features, policy } from "./case.js";
import { price } from "./wording.js";

const controlsIn = (parent) => [...parent.querySelectorAll("[data-column]")];
const typedIn = (parent) => controlsIn(parent).map((control) => [control.dataset.column, control.value.trim() || null]);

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

function testFields(test, answer, onRemove) {
  const feature = features.get(test.name);
  const typed = new Map(Object.entries(test.values));
  const charted = feature.columns.filter((name) => answer.chart.includes(name));
  const fields = policy.image
    ? [patchField(feature, typed.get(test.name))]
    : feature.columns.filter((name) => !charted.includes(name)).map((name) => field(name, typed.get(name)));
  const cost = answer.round.find((offer) => offer.name === test.name)?.price;
  const detail = [policy.priced && cost !== undefined && price(cost), feature.minutes && `${feature.minutes} min`];
  const absent = element("input", { type: "checkbox", checked: Boolean(test.absent) });
  const remove = { type: "button", ariaLabel: `Not ordered: ${test.name}`, onclick: () => onRemove(test.name) };
  const box = element(
    "fieldset",
    {},
    element("legend", {}, test.name, " ", quiet(detail.filter(Boolean).join(" · "))),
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
  box.dataset.test = test.name;
  absent.oninput = () => controlsIn(box).forEach((control) => (control.disabled = absent.checked));
  absent.oninput();
  return box;
}

// A test is {name, values, absent}.
export function showTests(tests, answer, onRemove) {
  byId("tests").replaceChildren(...tests.map((test) => testFields(test, answer, tests.length > 1 && onRemove)));
}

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

export const typedChart = () => Object.fromEntries(typedIn(byId("chart-fields")));

// The first field that can be typed in, of those whose column is `wanted`.
export const firstField = (parent, wanted = () => true) =>
  controlsIn(parent).find((control) => !control.disabled && wanted(control.dataset.column));
