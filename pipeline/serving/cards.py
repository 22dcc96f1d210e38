"""The cards of CDS Hooks: an alert, an order, a decision, and an order that adds little."""

import re
from dataclasses import dataclass
from textwrap import shorten
from typing import Any
from uuid import uuid4

from afa.core.prices import Feature
from afa.core.schema import Label, Schema
from afa.running.alerts import Alert
from pipeline.serving.chart import Reader

SUMMARY_LETTERS = 139
ONE_QUESTION = "This is advice on one question, and no reason to withhold care."

Card = dict[str, Any]


@dataclass(frozen=True)
class Cards:
    schema: Schema
    reader: Reader
    policy: str  # its id
    warning: str | None  # if the server's limits void a promise

    def alert(self, alert: Alert) -> Card:
        indicator = "critical" if alert.kind == "critical" else "warning"
        return self._card(alert.text, indicator, alert.text)

    def order(self, prices: dict[Feature, float], reason: str, whose: dict[str, str]) -> Card:
        """`whose` has the request's references: its `subject`, and any `encounter`."""
        purpose, suggestions = f"To predict {self.schema.label}", []
        request: Card = {"resourceType": "ServiceRequest", "status": "draft", "intent": "proposal"}
        request |= {key: {"reference": reference} for key, reference in whose.items()}
        request["reasonCode"] = [{"text": f"{purpose}. {reason}"}]
        for feature, price in prices.items():
            actions = [
                {"type": "create", "description": name, "resource": request | {"code": code}}
                for name, code in self._orderable(feature).items()
            ]
            label = f"Order {feature.name}" + f", for {price:,.2f}" * self.schema.priced
            suggestions.append({"label": label, "isRecommended": True, "actions": actions})
        names = ", ".join(feature.name for feature in prices)
        return self._advice(f"{purpose}, order {names}", "info", reason, *suggestions)

    def decision(self, decision: Label, reason: str, doubt: bool) -> Card:
        schema, label = self.schema, self.schema.label
        decided = schema.numbers.written(float(decision)) if schema.numbers else decision
        if doubt:
            summary = f"Needs a clinician's review; the model's estimate of {label} is {decided}"
            return self._advice(summary, "warning", re.sub(r"^Sure enough:.*?\. ", "", reason))
        caught = schema.is_binary and decided == schema.classes[schema.positive_class]
        indicator = "warning" if caught else "info"
        return self._advice(f"Predicted {label}: {decided}", indicator, reason)

    def needless(self, features: list[Feature], order: str, reason: str) -> Card:
        names = ", ".join(feature.name for feature in features)
        label = f"Remove the order for {names}"
        actions = [{"type": "delete", "description": label, "resourceId": order}]
        summary = f"{names} adds little to predicting {self.schema.label}"
        return self._advice(summary, "info", reason, {"label": label, "actions": actions})

    def _orderable(self, feature: Feature) -> dict[str, Card]:
        """A code that all of a panel's columns share orders it whole; else each is an order."""
        listed = {name: self.reader.sources[name].codings for name in feature.columns}
        first, *others = listed.values()
        whole = [one for code, one in first.items() if all(code in other for other in others)]
        own = {n: [c[t] for t in c if t in self.reader.codes] for n, c in listed.items()}
        concepts: dict[str, Card] = {}
        for name, codings in ({feature.name: whole} if whole and others else own).items():
            best = sorted(codings, key=lambda coding: not coding.system)[:1]
            coded = {"coding": [best[0].model_dump(exclude_none=True)]} if best else {}
            concepts[name] = {"text": name} | coded
        return concepts

    def _advice(self, summary: str, indicator: str, reason: str, *suggestions: Card) -> Card:
        detail = " ".join(filter(None, [reason, self.warning, self.schema.caveat, ONE_QUESTION]))
        card = self._card(summary, indicator, detail)
        if suggestions:
            card["suggestions"] = [{"uuid": str(uuid4()), **one} for one in suggestions]
            card["selectionBehavior"] = "any"
        return card

    def _card(self, summary: str, indicator: str, detail: str) -> Card:
        return {
            "uuid": str(uuid4()),
            "summary": shorten(summary, SUMMARY_LETTERS, placeholder="…"),
            "detail": re.sub(r"([\\`*_\[\]<>&#|~])", r"\\\1", detail),  # it is read as Markdown
            "indicator": indicator,
            "source": {"label": f"afa policy {self.policy}"},
        }
