"""One case, worked through in raw names and units."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from afa.core.errors import InputError
from afa.core.method import Method
from afa.core.prices import UNITS_PER_MONEY, Feature, to_units
from afa.core.schema import Label
from afa.core.state import STOP
from afa.reading.cells.spelling import listing
from afa.running.alerts import Alert, alerts_of
from afa.running.entries import Entries, Progress, Step
from afa.running.observations import encode_known, encode_observation
from afa.running.reasons import Explanation, Reason, Stopped, why_stopped


class Case:
    """Ask `next_round` or `next_feature`, answer with `observe`, and read the decision any time."""

    def __init__(
        self, method: Method, budget: float, known: Mapping[str, Any] | None = None
    ) -> None:
        self._method, self._schema, self._budget = method, method.schema, to_units(budget)
        self._free = np.flatnonzero(self._schema.price_list.free).tolist()
        values = encode_known(self._schema, known)
        self._entries = Entries(
            self._schema, values, given=~np.isnan(values), sources=np.full(len(values), STOP)
        )
        self._replayed: Progress | None = None

    def next_round(self) -> list[Feature]:
        """What to order together, or still to enter of that; [] when it is time to decide.

        Free features come first, and use no round. A policy without rounds gives one feature.
        """
        return [self._schema.features[index] for index in self._unasked_free() or self._awaited()]

    def next_feature(self) -> Feature | None:
        """The first of `next_round`; None when it is time to decide."""
        return next(iter(self.next_round()), None)

    def observe(self, values: Mapping[str, Any]) -> None:
        """Record raw values by column; a feature with nothing but None is unavailable, and free.

        Any feature that keeps the rules may be given, suggested or not. Several are taken in the
        order that the policy asks for them. A round's results count once all of them are in. If
        this raises, nothing was recorded.
        """
        self._observe(values, as_one_round=False)

    @property
    def probabilities(self) -> dict[Label, float]:
        """By class; empty for a number."""
        return self._progress.now.probabilities

    @property
    def decision(self) -> Label:
        """A number; or a class: by the policy's threshold, else that of least expected penalty."""
        return self._schema.task.label(self._method.decide(self._progress.probabilities))

    @property
    def interval(self) -> tuple[float, float] | None:
        """Of a number: where it lies in nine cases of ten. None for classes."""
        return self._progress.now.interval

    @property
    def alerts(self) -> list[Alert]:
        """Why a clinician must see this case, whatever its decision. A result counts at once."""
        return alerts_of(self._method, self._entries.values)

    @property
    def spent(self) -> float:
        return self._progress.spend_with(self._entries.received) / UNITS_PER_MONEY

    @property
    def steps(self) -> list[Step]:
        return self._progress.steps + self._progress.held_steps(self._entries.received)

    @property
    def affordable(self) -> dict[Feature, float]:
        """What can be observed now, with its price, any unpaid shared fee included."""
        running, schema = self._progress.running, self._schema
        if received := self._entries.received:
            running = running.fork()
            running.order(np.array([received]))
        indices = [index for index in self._free if not self._entries.is_known(index)]
        indices += np.flatnonzero(running.orderable[0]).tolist()
        costs = (schema.price_list.costs(running.pending) if received else running.state.costs)[0]
        return {schema.features[i]: int(costs[i]) / UNITS_PER_MONEY for i in sorted(indices)}

    @property
    def stopped(self) -> Stopped | None:
        """None while something is to be ordered; else why nothing is, or "alert" if it has any."""
        if self.next_round():
            return None
        return "alert" if self.alerts else why_stopped(self._method, self._progress.running).kind

    @property
    def reason(self) -> Reason:
        """Why this order or this stop: a sentence, with its figures as attributes."""
        explanation = Explanation(self._method, self._progress, self._entries)
        if free := self._unasked_free():
            return explanation.of_free(free)
        if self._entries.entered:
            return explanation.of_waiting(self._awaited())
        return explanation.of_order() if self._awaited() else explanation.of_stop()

    @property
    def _progress(self) -> Progress:
        if self._replayed is None:
            self._replayed = Progress(self._method, self._budget, self._entries)
        return self._replayed

    def _rewrite(self, entries: Entries) -> None:
        """For a change to the past: every step so far is redone."""
        self._entries, self._replayed = entries, None

    def _unasked_free(self) -> list[int]:
        entries = self._entries
        return [i for i in self._free if i not in entries.at_start and not entries.is_known(i)]

    def _awaited(self) -> list[int]:
        entries = self._entries
        if not entries.entered:
            return [index for index in self._progress.plan.features[0].tolist() if index != STOP]
        awaited: list[int] = []
        for index in entries.planned:  # what was not suggested may have taken its money
            total = self._progress.needs_with([*entries.received, *awaited, index])
            if not (index in entries.entered or entries.is_known(index)) and total <= self._budget:
                awaited.append(index)
        return awaited

    def _observe(self, values: Mapping[str, Any], as_one_round: bool) -> None:
        before = self._entries
        preferred = []
        if self._schema.overlaps:
            allowed = np.flatnonzero(self._progress.running.orderable[0]).tolist()
            preferred = [self._free + self._awaited(), self._free + allowed]
        results = encode_observation(self._schema, values, before.values, preferred)
        try:
            self._take(results, as_one_round)
            if as_one_round:
                end_round(self)
                self._check_mandatory()
        except InputError:
            self._rewrite(before)
            raise

    def _take(self, results: dict[int, np.ndarray], as_one_round: bool) -> None:
        schema, rounds = self._schema, self._method.stop.rounds
        if repeated := [index for index in results if self._entries.is_known(index)]:
            name = schema.features[repeated[0]].name
            raise InputError(f"{name!r} is already known; to change it, start a new case")
        late = [index for index in results if self._forget_absence(index)]
        for index in [index for index in results if index in self._free]:
            self._answer_at_start(index, results.pop(index))
        if as_one_round and rounds and not all(np.isnan(v).all() for v in results.values()):
            for index in dict.fromkeys((*self._awaited(), *results)):
                if index in results:
                    self._enter(index, results.pop(index))
        rounds_before = len(self._entries.ended)
        while results:
            entries = self._entries
            # A lone result that is a round of its own needs no plan.
            awaited = self._awaited() if rounds or len(results) > 1 else []
            batch = [index for index in awaited if index in results]
            if rounds and not entries.entered:
                # Extras beside a round's results, and results that were late, belong to that round.
                extra = results if len(entries.ended) > rounds_before else [] if awaited else late
                if not batch and self._add_to_the_past(results, [i for i in results if i in extra]):
                    continue
                self._entries = replace(entries, planned=tuple(awaited))
            batch = batch or [i for i in results if not self._missing(i)] or [min(results)]
            for index in batch if rounds else batch[:1]:
                self._enter(index, results.pop(index))
            if not self._awaited():
                self._end_round()

    def _add_to_the_past(self, results: dict[int, np.ndarray], extra: list[int]) -> bool:
        """Moves what uses no round of its own out of `results`; False if there is none."""
        count, ended = len(results), self._entries.ended
        for index in [index for index, values in results.items() if np.isnan(values).all()]:
            self._answer_at_start(index, results.pop(index))
        if ended and results.keys() & extra:
            self._rewrite(replace(self._entries, ended=ended[:-1], entered=ended[-1]))
            for index in [i for i in extra if i in results and not self._missing(i)]:
                self._enter(index, results.pop(index))
            self._end_round()
        return len(results) < count

    def _forget_absence(self, index: int) -> bool:
        """If it was marked unavailable: it has turned up after all, so that was no evidence."""
        entries = self._entries
        if index not in {*entries.at_start, *entries.entered}.union(*entries.ended):
            return False
        ended = [tuple(f for f in features if f != index) for features in entries.ended]
        self._rewrite(
            replace(
                entries,
                at_start=entries.at_start - {index},
                ended=tuple(features for features in ended if features or self._method.stop.rounds),
                entered=tuple(f for f in entries.entered if f != index),
            )
        )
        return True

    def _missing(self, index: int) -> list[str]:
        """Its prerequisites whose results are not in."""
        if (chains := self._progress.running.chains) is None:
            return []
        missing = chains.missing_for(np.array([index]))[0]
        return [self._schema.features[other].name for other in np.flatnonzero(missing)]

    def _answer_at_start(self, index: int, values: np.ndarray) -> None:
        entries = self._entries.with_values(index, values)
        self._rewrite(replace(entries, at_start=entries.at_start | {index}))

    def _enter(self, index: int, values: np.ndarray) -> None:
        if not np.isnan(values).all():
            self._check(index)
        entries = self._entries.with_values(index, values)
        self._entries = replace(entries, entered=(*entries.entered, index))

    def _check(self, index: int) -> None:
        name, rounds = self._schema.features[index].name, self._method.stop.rounds
        state = self._progress.running.state
        if state.mask[0, index]:
            raise InputError(f"{name!r} came with a wider panel; to change it, start a new case")
        for one in (one for one in self._schema.conditions if one.feature == name):
            if not one.holds(state.known, self._schema.columns)[0]:
                raise InputError(
                    f"{name!r} is allowed only once it is known that {one.text}; if the chart "
                    "already holds its result, give it as known at the start"
                )
        if rounds and state.rounds_left == 0:
            raise InputError(f"{name!r} would need another round, over the limit of {rounds.count}")
        if missing := self._missing(index):
            raise InputError(
                f"{name!r} can be ordered only once the results of {listing(missing)} are in; "
                "if the chart already holds it, give it as known at the start"
            )
        if (total := self._progress.needs_with([*self._entries.received, index])) > self._budget:
            owed = " with the mandatory tests" * bool(self._progress.running.owed.any())
            raise InputError(
                f"{name!r} would bring the spend to {total / UNITS_PER_MONEY:.15g}{owed}, "
                f"over the budget of {self._budget / UNITS_PER_MONEY:.15g}"
            )

    def _check_mandatory(self) -> None:
        running = self._progress.running
        owed, barred = running.owed, running.state.barred
        if self._progress.needs_with([]) > self._budget or (
            barred is not None and barred[owed].any()
        ):
            names = listing(self._schema.features[index].name for index in np.flatnonzero(owed))
            raise InputError(
                f"this would leave no round or money for the mandatory {names}; give the results "
                "with this round, empty if they cannot be had"
            )

    def _end_round(self) -> None:
        entries = self._entries
        self._progress.end_round(entries.entered, entries)
        ended = (*entries.ended, entries.entered)
        self._entries = replace(entries, ended=ended, planned=(), entered=())


# Functions and not attributes, as every attribute of a `Case` is public.


def end_round(case: Case) -> None:
    """Stop waiting for the rest of a round, so that the results that are in count."""
    if case._entries.entered:
        case._end_round()


def observe_round(case: Case, values: Mapping[str, Any]) -> None:
    """Like `observe`, for all that was ordered in one round, whatever the policy suggested."""
    case._observe(values, as_one_round=True)


def reason_if_decided(case: Case) -> Reason:
    """For a user who decides before the policy would."""
    explanation = Explanation(case._method, case._progress, case._entries)
    return explanation.of_decision(None, "Stopped early, on request.")


def round_prices(case: Case) -> dict[Feature, float]:
    """What to order next. A shared fee is in its first feature's price, so the prices add up."""
    alone, prices = case.affordable, dict[Feature, float]()
    for feature in case.next_round():
        paid = feature.group is not None and any(other.group == feature.group for other in prices)
        prices[feature] = feature.price if paid else alone[feature]
    return prices


def filled_columns(case: Case) -> tuple[list[str], list[str]]:
    """Those that were known from the start, and the others that have a result."""
    entries, schema = case._entries, case._schema
    received = np.flatnonzero(~np.isnan(entries.values) & ~entries.given)
    if schema.image:  # a patch is one column
        return [], [schema.features[index].name for index in np.unique(schema.owners[received])]
    names = np.array([column.name for column in schema.columns], dtype=object)
    return names[entries.given].tolist(), names[received].tolist()
