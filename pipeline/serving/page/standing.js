// Where the case stands: the order or the decision, its reason, the spend and the probabilities.
import { byId, element, row, say } from "./dom.js";
import { policy } from "./server.js";
import { DECISION, ENDINGS, decisionRule, decisionText, likeliest, money, percent, span } from "./wording.js";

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

export function showStanding(answer, budget) {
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
