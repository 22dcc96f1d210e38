"""What the service answers, apart from HTTP. It keeps nothing between requests."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from afa.core.errors import InputError
from afa.core.schema import Schema
from afa.core.tasks import decimals_for
from afa.policy import Policy, limited, method_of
from afa.running.batches import decide_batch
from afa.running.case import observe_round
from afa.running.forms import form_of
from afa.running.limits import broken_promise
from afa.running.observations import encode_known, known_columns
from afa.running.unusual import unusual_values, unusual_warning
from pipeline.serving.identity import Identity
from pipeline.serving.json_cases import read_json_cases
from pipeline.serving.messages import (
    BatchAnswer,
    BatchRequest,
    CaseAnswer,
    CaseRequest,
    Description,
    NumberDescription,
    Offer,
    Request,
    Result,
    Step,
    Threshold,
)
from pipeline.serving.offers import round_prices


class OtherPolicyError(InputError):
    """The request was meant for a policy that this server does not run."""


@dataclass(frozen=True)
class Service:
    policy: Policy
    identity: Identity
    budget: float  # for requests that give none

    def describe(self) -> Description:
        method = method_of(self.policy)
        schema, form = method.schema, form_of(method.schema)
        positive, parts = schema.classes[schema.positive_class], form.description()
        two = schema.is_binary
        threshold = Threshold(decided=positive, probability=method.threshold) if two else None
        for index, feature in enumerate(parts["features"]):
            required = (r.required for r in schema.requirements if r.feature == feature["name"])
            feature["requires"] = list(dict.fromkeys(required))
            feature["minutes"] = schema.minutes[index] if schema.minutes else None
        for described, c in zip(parts["columns"], schema.columns, strict=True):
            described.update(unit=c.unit, low=c.low, high=c.high, hint=form.hint(c.name))
        if numbers := schema.numbers:
            parts["classes"] = []
            parts["number"] = NumberDescription(
                least=numbers.least,
                most=numbers.most,
                decimals=decimals_for(numbers.deviation),
                width=method.width,
                error_price=numbers.error_price,
            )
        return Description.model_validate(
            {
                "policy": self.identity,
                "method": self.policy.name,
                "label": schema.label,
                "classes": schema.classes,
                "budget": self.budget,
                "confidence": method.confidence or None,
                "rounds": method.rounds and method.rounds.count,
                "threshold": method.sensitivity_rule and threshold,
                "decides_from": threshold,
                "priced": schema.priced,
                "penalties": schema.penalties,
                **parts,
            }
        )

    def advance(self, request: CaseRequest) -> CaseAnswer:
        method, budget = method_of(self.policy), self._budget(request)
        observations = request.known if isinstance(request.known, list) else [request.known]
        # A feature can be marked unavailable, and then turn up after all.
        if len(observations) > (most := 2 * len(method.schema.features)):
            raise InputError(
                f"'known' lists more than {most} observations, the limit for this policy"
            )
        case = self.policy.start(budget, request.confidence, request.chart, request.width)
        unusual = unusual_values(method, request.chart)
        for values in observations:
            if request.whole_rounds:
                observe_round(case, values)
            else:
                case.observe(values)
            unusual |= unusual_values(method, values)
        offers = [
            Offer(name=feature.name, columns=list(feature.columns), price=price)
            for feature, price in round_prices(case).items()
        ]
        charted = np.flatnonzero(~np.isnan(encode_known(method.schema, request.chart)))
        answer = CaseAnswer(
            policy=self.identity,
            next=next(iter(offers), None),
            round=offers,
            reason=str(case.reason),
            stopped=case.stopped,
            decision=case.decision,
            probabilities=_by_name(case.probabilities),
            spent=case.spent,
            steps=[
                Step(**_given(vars(step) | {"probabilities": _by_name(step.probabilities)}))
                for step in case.steps
            ],
            affordable={feature.name: price for feature, price in case.affordable.items()},
            chart=[method.schema.columns[slot].name for slot in charted],
            unusual=unusual,
        )
        if case.interval:
            answer.interval = case.interval
        if caveat := broken_promise(method, min(budget, method.schema.budget), request.confidence):
            answer.warning = caveat
        return answer

    def decide(self, request: BatchRequest) -> BatchAnswer:
        """Not through `afa.batch.predict`, which logs its warnings: they quote values."""
        method, budget = limited(
            self.policy, self._budget(request), request.confidence, request.width
        )
        given = known_columns(method.schema, request.chart)
        values, notes = read_json_cases(method.schema, request.cases)
        caveat = broken_promise(method_of(self.policy), budget, request.confidence)
        results = [
            _result(method.schema, index, row)
            for index, row in enumerate(decide_batch(method, budget, values, given).to_dicts())
        ]
        warnings = list(filter(None, [*notes, unusual_warning(method, values), caveat]))
        return BatchAnswer(policy=self.identity, results=results, warnings=warnings)

    def _budget(self, request: Request) -> float:
        if request.policy_id not in (None, self.identity.id):
            raise OtherPolicyError(
                f"this server runs policy {self.identity.id}, and not the one that was asked for"
            )
        return self.budget if request.budget is None else request.budget


def _result(schema: Schema, index: int, row: dict[str, Any]) -> Result:
    purchases = {"case": index, "spent": row["spent"], "features": row["features"]}
    if schema.numbers:
        interval = row["low"], row["high"]
        return Result(decision=row["prediction"], interval=interval, probabilities={}, **purchases)
    probabilities = {str(label): row[f"probability_{label}"] for label in schema.classes}
    return Result(decision=row["decision"], probabilities=probabilities, **purchases)


def _given(step: dict[str, Any]) -> dict[str, Any]:
    """An answer about classes leaves out the keys of a number."""
    return {key: value for key, value in step.items() if value is not None or key == "feature"}


def _by_name(probabilities: dict[Any, float]) -> dict[str, float]:
    return {str(label): probability for label, probability in probabilities.items()}
