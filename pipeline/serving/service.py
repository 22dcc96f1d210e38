"""What the service answers, apart from HTTP. It keeps nothing between requests but a log."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cache
from typing import Any

import numpy as np
import polars as pl

from afa.core.errors import InputError
from afa.core.method import broken_promise
from afa.core.saved_method import SavedMethod
from afa.core.schema import Schema
from afa.core.tasks import decimals_for
from afa.policy import Policy, limited, method_of
from afa.reading.cells.raw_table import RawTable
from afa.reading.cells.spelling import Names, quote, suggestion
from afa.running import entries
from afa.running.batches import decide_batch, read_batch
from afa.running.case import Case, filled_columns, observe_round, round_prices
from afa.running.forms import form_of
from afa.running.observations import encode_known, known_columns
from afa.running.unusual import unusual_values
from pipeline.serving.following import follow
from pipeline.serving.log import Line, Log, logged_values
from pipeline.serving.messages import (
    Alert,
    BatchAnswer,
    BatchRequest,
    CaseAnswer,
    CaseRequest,
    Description,
    Identity,
    Offer,
    Request,
    Result,
    Step,
    Threshold,
)


class OtherPolicyError(InputError):
    """The request was meant for a policy that this server does not run."""


@dataclass(frozen=True)
class Service:
    policy: Policy
    identity: Identity
    # For requests that give none. Without them the policy runs at its saved operating point.
    budget: float | None = None
    confidence: float | None = None
    width: float | None = None
    log: Log | None = None
    silent: bool = False  # only the log is told

    def describe(self) -> Description:
        method, budget, _ = self.limits(Request())
        schema, form = method.schema, form_of(method.schema)
        threshold = None
        if schema.is_binary:
            positive = schema.classes[schema.positive_class]
            threshold = Threshold(decided=positive, probability=method.threshold)
        # Each message takes the fields that it has, and passes over the others.
        description = {
            "policy": self.identity,
            "method": self.policy.name,
            "label": schema.label,
            "classes": schema.task.classes,
            "budget": budget,
            "confidence": method.stop.level,
            "rounds": method.stop.rounds and method.stop.rounds.count,
            "threshold": method.stop.sensitivity and threshold,
            "decides_from": threshold,
            "priced": schema.priced,
            "penalties": schema.penalties,
            "features": [
                asdict(feature) | _rules(schema, index) | form.position(index)
                for index, feature in enumerate(schema.features)
            ],
            "columns": [asdict(c) | {"hint": form.hint(c.name)} for c in schema.columns],
            "image": schema.image and asdict(schema.image),
        }
        if numbers := schema.numbers:
            shown = {"decimals": decimals_for(numbers.deviation), "width": method.stop.level}
            given = {key: getattr(numbers, key) for key in ("least", "most", "error_price")}
            description["number"] = given | shown
        return Description.model_validate(description)

    def advance(self, request: CaseRequest) -> CaseAnswer:
        method, budget, warning = self.limits(request)
        # A feature can be marked unavailable, and then turn up after all.
        if len(request.observations) > (most := 2 * len(method.schema.features)):
            raise InputError(
                f"'known' lists more than {most} observations, the limit for this policy"
            )
        case = Case(method, budget, request.chart)
        unusual = unusual_values(method, request.chart)
        for values in request.observations:
            if request.whole_rounds:
                observe_round(case, values)
            else:
                case.observe(values)
            unusual |= unusual_values(method, values)
        offers = [
            Offer(name=feature.name, columns=list(feature.columns), price=price)
            for feature, price in round_prices(case).items()
        ]
        chart, results = filled_columns(case)
        answer = CaseAnswer(
            policy=self.identity,
            next=next(iter(offers), None),
            round=offers,
            reason=str(case.reason),
            stopped=case.stopped,
            alerts=[Alert(**alert._asdict()) for alert in case.alerts],
            decision=case.decision,
            probabilities=_by_name(case.probabilities),
            spent=case.spent,
            steps=[_step(step) for step in case.steps],
            affordable={feature.name: price for feature, price in case.affordable.items()},
            chart=chart,
            results=results,
            unusual=unusual,
        )
        if case.interval:
            answer.interval = case.interval
        if warning:
            answer.warning = warning
        if self.log:
            self.record_case(request, given=case)
        return answer

    def record_case(self, request: CaseRequest, given: Case | None = None) -> None:
        """`given` has any advice that was sent. Clinicians' own orders keep to no budget."""
        method, budget, _ = self.limits(request)
        schema, line = method.schema, self.line("next", request, request.case_id)
        values = {name: value for one in request.observations for name, value in one.items()}
        line.chart = logged_values(schema, encode_known(schema, request.chart))
        known = logged_values(schema, encode_known(schema, values))
        line.known = {name: value for name, value in known.items() if name not in line.chart}
        answered = map(Names(column.name for column in schema.columns).find, values)
        case, _ = follow(method, budget, dict.fromkeys(map(str, answered)) | known, (), line.chart)
        line.advise(schema, case)
        if given:  # it may have used results that it would not have asked for
            line.decision, line.probabilities = given.decision, _by_name(given.probabilities)
            line.alerts = [alert.text for alert in given.alerts]
        self.record(line)

    def line(self, route: str, request: Request, case: str | int | None) -> Line:
        if self.silent and case is None:
            raise InputError("a silent pilot needs each case's id: give `case_id` or `case_ids`")
        name, limits = None if case is None else str(case), self._asked(request)
        return Line(
            policy=self.identity.id, route=route, silent=self.silent, case=name, limits=limits
        )

    def record(self, *lines: Line) -> None:
        if self.log:
            self.log.append(*lines)

    def decide(self, request: BatchRequest) -> BatchAnswer:
        """Not through `afa.batch.predict`, which logs its warnings: they quote values."""
        method, budget, warning = self.limits(request)
        given, ids = known_columns(method.schema, request.chart), request.case_ids
        if ids is not None and len(ids) != len(request.cases):
            raise InputError("'case_ids' must have one id for each of 'cases'")
        schema = method.schema
        source = _images(request.cases) if schema.image else _table(schema, request.cases)
        batch = read_batch(method, source, allow=request.allow)
        rows = decide_batch(method, budget, batch.values, given).to_dicts()
        results = [_result(schema, index, row) for index, row in enumerate(rows)]
        warnings = list(filter(None, [*batch.notes, warning]))
        if self.log:
            lines = [self.line("batch", request, ids[r.case] if ids else None) for r in results]
            free = False if given is None else given
            for line, result, stored in zip(lines, results, batch.values, strict=True):
                line.chart = logged_values(schema, np.where(free, stored, np.nan))
                line.known = logged_values(schema, np.where(free, np.nan, stored))
                line.advised, line.decision = result.features, result.decision
                line.probabilities = result.probabilities
                line.alerts = [result.alerts] if result.alerts else []
            self.record(*lines)
        return BatchAnswer(policy=self.identity, results=results, warnings=warnings)

    def limits(self, request: Request) -> tuple[SavedMethod, float, str | None]:
        """The method and the budget to run with, and a warning if they void a promise."""
        if request.policy_id not in (None, self.identity.id):
            raise OtherPolicyError(
                f"this server runs policy {self.identity.id}, and not the one that was asked for"
            )
        method, budget = limited(self.policy, **(asked := self._asked(request)))
        return method, budget, broken_promise(method_of(self.policy), budget, asked["confidence"])

    def _asked(self, request: Request) -> dict[str, float | None]:
        budget = self.budget if request.budget is None else request.budget
        stop = self if request.confidence is None and request.width is None else request
        return {"budget": budget, "confidence": stop.confidence, "width": stop.width}


def _result(schema: Schema, index: int, row: dict[str, Any]) -> Result:
    purchases = {"case": index, "spent": row["spent"], "features": row["features"]}
    if "alerts" in row:
        purchases["alerts"] = row["alerts"]
    if schema.numbers:
        interval = row["low"], row["high"]
        return Result(decision=row["prediction"], interval=interval, probabilities={}, **purchases)
    probabilities = {str(label): row[f"probability_{label}"] for label in schema.classes}
    return Result(decision=row["decision"], probabilities=probabilities, **purchases)


def _rules(schema: Schema, feature: int) -> dict[str, Any]:
    name = schema.features[feature].name
    required = dict.fromkeys(one.required for one in schema.requirements if one.feature == name)
    minutes = schema.minutes[feature] if schema.minutes else None
    return {"requires": list(required), "minutes": minutes}


def _step(step: entries.Step) -> Step:
    """An answer about classes leaves out the keys of a number."""
    given = {key: value for key, value in vars(step).items() if value is not None}
    given |= {"feature": step.feature, "probabilities": _by_name(step.probabilities)}
    return Step(**given)


def _by_name(probabilities: dict[Any, float]) -> dict[str, float]:
    return {str(label): probability for label, probability in probabilities.items()}


def _images(cases: Sequence[Any]) -> np.ndarray:
    try:
        return np.array(cases, dtype=np.float32)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError("'cases' must be images of one size, as nested lists of pixels") from error


def _by_column(schema: Schema, cases: Sequence[Any]) -> dict[str, list[Any]]:
    """A misspelt key is refused: it would otherwise pass for a result that cannot be had."""
    names = [column.name for column in schema.columns]
    find, columns = cache(Names(names).find), dict[str, list[Any]]()
    for row, case in enumerate(cases):
        if not isinstance(case, dict):
            raise InputError(f"'cases', row {row}: give an object of values by column")
        for key, value in case.items():
            if (name := find(key)) is None:
                hint = suggestion(key, names, "columns")
                raise InputError(f"'cases', row {row}: the policy has no {quote(key)}. {hint}")
            if name not in columns:
                columns[name] = [None] * len(cases)
            if isinstance(value, list | dict) or columns[name][row] is not None:
                raise InputError(f"'cases', column {quote(name)}, row {row}: give one value")
            columns[name][row] = value
    return columns


def _table(schema: Schema, cases: Sequence[Any]) -> RawTable:
    """As in a workbook, a number among text stays a number, whatever decimal mark the text has."""
    stored, numbers = {}, {}
    for name, cells in _by_column(schema, cases).items():
        stored[name] = pl.Series([None if c is None else str(c) for c in cells], dtype=pl.String)
        typed = [c if type(c) in (int, float) and abs(c) < 1e38 else None for c in cells]
        numbers[name] = pl.Series(typed, dtype=pl.Float64, strict=False)
    return RawTable("'cases'", stored, np.arange(len(cases)), typed=True, true_numbers=numbers)
