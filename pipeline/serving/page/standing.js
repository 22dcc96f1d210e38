// Where the case stands: the order or the decision, its reason, the spend and the probabilities.
import { byId, element, row, say } from "./dom.js";
import { ENDINGS, className, decisionRule, likeliest, money, percent } from "./wording.js";

export function showStanding(answer, budget) {
  const decision = className(answer.decision, answer);
  const order = answer.round.map((offer) => offer.name).join(", ");
  say("advice", answer.stopped ? `Decision: ${decision}` : `Next: ${order}`);
  say("ending", ENDINGS[answer.stopped] ?? "");
  byId("ending").dataset.stopped = answer.stopped ?? "";
  say("reason", answer.reason);
  say("spent", `Spent ${money(answer.spent)} of ${money(budget)}`);
  say("leaning", (answer.stopped ? "" : `Deciding now would give: ${decision}. `) + decisionRule(answer));
  byId("probabilities").replaceChildren(
    ...likeliest(answer).map(([label, value]) =>
      row(label, element("progress", { value, ariaHidden: "true" }), percent(value)),
    ),
  );
}
