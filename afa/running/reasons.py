"""Why a case orders what it does, or stops. Every figure is one that the policy went by."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from afa.core.acquisition import Acquisition
from afa.core.method import Method
from afa.core.prices import UNITS_PER_MONEY, to_units
from afa.core.schema import Label
from afa.core.state import STOP
from afa.core.tasks import entropy
from afa.core.training_profile import TrainingProfile
from afa.running.alerts import NOT_CLEARED, alerts_of
from afa.running.entries import Entries, Progress

MOST_MOVES = 4  # in the sentence
SLIGHT = 0.05  # of the doubt: an order that settles less needs another reason

Stopped = Literal["decided", "budget", "rounds", "unavailable", "alert"]


class Stop(NamedTuple):
    kind: Stopped
    sentence: str


NO_WORTH = Stop("decided", "Sure enough: nothing that is left is worth its price.")
NO_MONEY = Stop("budget", "Out of money: what it would order next does not fit the budget.")
NO_RESULT = Stop("unavailable", "None of the tests that it asked for could be had.")
NO_ARROW = Stop(
    "unavailable",
    "Ask a clinician: training does not show the way for a case with these results, or without "
    "them. The flowchart errs on the safe side, so its probability is no estimate.",
)
NO_ROUND = Stop("rounds", "Out of rounds: there is none left for what it would order next.")


class Move(NamedTuple):
    """How one round, or one feature, changed the probability of `Reason.about`, or a number."""

    features: tuple[str, ...]
    unavailable: tuple[str, ...]
    before: float
    after: float


class Reason(str):
    """A sentence, with its figures as attributes. A figure that the method lacks is None."""

    # Of an order:
    features: tuple[str, ...] = ()
    price: float | None = None
    settles: dict[str, float] | None = None  # by feature: the share of the doubt, if bought alone
    saving: float | None = None  # of price plus penalty, against deciding now
    needed_for: tuple[str, ...] = ()  # features that require some of these
    runner_up: str | None = None
    # Of a stop:
    stopped: Stopped | None = None
    about: Label | None = None  # the positive one of two classes; else the one decided
    probability: float | None = None
    moves: tuple[Move, ...] = ()
    expected_penalty: float | None = None
    threshold: float | None = None  # of `about`, where the less likely of two classes is decided


@dataclass(frozen=True)
class Explanation:
    method: Method
    progress: Progress
    entries: Entries

    @property
    def _alerts(self) -> list[str]:
        return [alert.text for alert in alerts_of(self.method, self.entries.values)]

    def _reason(self, sentences: Iterable[str], **figures: Any) -> Reason:
        reason = Reason(" ".join([*self._alerts, *sentences]))
        vars(reason).update(figures)
        return reason

    def of_free(self, features: list[int]) -> Reason:
        names = self._names(features)
        return self._reason([f"First what is free: {_joined(names)}."], features=names, price=0.0)

    def of_waiting(self, features: list[int]) -> Reason:
        names = self._names(features)
        sentence = f"Waiting for {_joined(names)}: a round's results count once all are in."
        return self._reason([sentence], features=names)

    def of_order(self) -> Reason:
        method, state, plan = self.method, self.progress.running.state, self.progress.plan
        rounds, ordered = method.stop.rounds, plan.features[0] != STOP
        features, wanted = plan.features[0, ordered].tolist(), plan.wanted[0, ordered].tolist()
        names, later = self._names(features), self._names(f for f in wanted if f not in features)
        price = (self.progress.spend_with(features) - int(state.spent[0])) / UNITS_PER_MONEY
        order = f"Order {_joined(names)}" + f", for {_money(price)}" * method.schema.priced
        if rounds:
            order += f", in round {len(self.entries.ended) + 1} of at most {rounds.count}"
        sentences = [f"{order}."]
        if due := self._names(np.flatnonzero(self.progress.running.owed[0])):
            sentences.append(f"Mandatory: {_joined(due)}.")
            return self._reason(sentences, features=names, price=price, needed_for=later)
        if later:
            first = self._names(np.extract(~np.isin(wanted, features), features))
            sentences.append(f"It needs {_joined(first)} before it can order {_joined(later)}.")
        settles = self._settles(wanted)
        is_slight = settles is None or max(settles.values()) < SLIGHT
        if is_slight and (picked := self._picked(features)):
            sentences.append(
                f"What this shows picks the next test, such as {' or '.join(picked[:3])}."
            )
        elif settles:
            best = max(settles, key=settles.__getitem__)
            share = f"about {settles[best]:.0%}" if settles[best] >= 0.01 else "under 1%"
            alone = " alone" * (len(settles) > 1)
            sentences.append(f"It expects {best}{alone} to settle {share} of the doubt.")
        if (saving := self._saving()) is not None:
            sentences.append(f"Going on should save {_money(saving)} in penalties, net of prices.")
        runner_up = next(iter(self._names(set(plan.runner_up.tolist()) - {STOP, *features})), None)
        if runner_up and getattr(method.selector, "is_list", False):
            sentences.append(f"Next on its list is {runner_up}.")
        elif runner_up:
            sentences.append(f"{'First left out' if rounds else 'Second'} was {runner_up}.")
        return self._reason(
            sentences,
            features=names,
            price=price,
            settles=settles,
            saving=saving,
            needed_for=later,
            runner_up=runner_up,
        )

    def of_stop(self) -> Reason:
        kind, sentence = why_stopped(self.method, self.progress.running)
        if self._alerts:
            kind, sentence = "alert", "It orders nothing more." if kind == "decided" else sentence
        return self.of_decision(kind, sentence)

    def of_decision(self, stopped: Stopped | None, opening: str) -> Reason:
        method, numbers = self.method, self.method.schema.numbers
        sentences, figures = self._of_number(numbers.written) if numbers else self._of_class()
        if method.schema.minimises_cost:
            penalty = float(method.expected_penalty(self.progress.probabilities))
            sentences.append(f"The expected penalty is {_money(penalty)}.")
            figures["expected_penalty"] = penalty
        opening = f"{NOT_CLEARED} {opening}" if self._alerts else opening
        return self._reason([opening, *sentences], stopped=stopped, **figures)

    def _of_class(self) -> tuple[list[str], dict[str, Any]]:
        method, schema, probabilities = self.method, self.method.schema, self.progress.probabilities
        decided = int(method.decide(probabilities))
        index = schema.positive_class if schema.is_binary else decided
        about = schema.classes[index]
        beliefs = [float(belief[index]) for belief in self.progress.beliefs]
        figures = {"about": about, "probability": beliefs[-1], "moves": self._moves(beliefs)}
        moved = self._moved(f"The probability that {schema.label} is {about}", beliefs, _percent)
        if probabilities[decided] == probabilities.max():
            return [moved], figures
        cause = "its expected penalty is the least"
        if schema.is_binary:
            figures["threshold"] = method.threshold
            sets = "the sensitivity target puts" if method.stop.sensitivity else "the penalties put"
            cause = f"{sets} the threshold for {about} at {_percent(method.threshold)}"
        odd = f"It decides {schema.classes[decided]}, though that is less likely: {cause}."
        return [moved, odd], figures

    def _of_number(self, written: Callable[[float], str]) -> tuple[list[str], dict[str, Any]]:
        beliefs = [float(self.method.decide(belief)) for belief in self.progress.beliefs]
        moved = self._moved(f"The prediction of {self.method.schema.label}", beliefs, written)
        low, high = map(written, self.progress.now.interval or ())
        interval = f"In nine such cases of ten it lies from {low} to {high}."
        return [moved, interval], {"moves": self._moves(beliefs)}

    def _names(self, features: Iterable[int]) -> tuple[str, ...]:
        return tuple(self.method.schema.features[index].name for index in dict.fromkeys(features))

    def _settles(self, wanted: list[int]) -> dict[str, float] | None:
        if (information := getattr(self.method.selector, "information", None)) is None:
            return None
        state = self.progress.running.state
        assert state.probabilities is not None
        shares = (information(state)[0] / max(entropy(state.probabilities[0]), 1e-9)).clip(0, 1)
        return {self.method.schema.features[index].name: float(shares[index]) for index in wanted}

    def _picked(self, features: list[int]) -> tuple[str, ...]:
        """Of a case's first order: what follows it for some usual results, but not for all."""
        method, running, plans = self.method, self.progress.running, set()
        profile = getattr(method, "profile", None)
        if profile is None or running.state.step or getattr(method.selector, "is_list", False):
            return ()
        for usual in _usual_values(profile):
            tried = running.fork()
            values = np.where(np.isnan(self.entries.values), usual, self.entries.values)
            tried.play(np.array([features]), values[None])
            plans.add(frozenset(tried.plan().features[0].tolist()) - {STOP})
        if len(plans := plans - {frozenset()}) < 2:
            return ()
        varying = frozenset.union(*plans) - frozenset.intersection(*plans)
        return self._names(sorted(varying, key=lambda f: -method.schema.features[f].price))

    def _saving(self) -> float | None:
        plan, running = self.progress.plan, self.progress.running
        if self.method.stop.rounds:
            return None if plan.saving is None else float(plan.saving[0])
        expected = getattr(self.method.stop.price, "expected_saving", None)
        return expected and float(expected(running.state, running.choices().scores)[0])

    def _moves(self, beliefs: list[float]) -> tuple[Move, ...]:
        moves = []
        for features, before, after in zip(self.entries.ended, beliefs, beliefs[1:], strict=False):
            received = list(filter(self.entries.has_result, features))
            absent = self._names(f for f in features if f not in received)
            if received or after != before:
                moves.append(Move(self._names(received), absent, before, after))
        return tuple(moves)

    def _moved(self, subject: str, beliefs: list[float], written: Callable[[float], str]) -> str:
        start, end, moves = written(beliefs[0]), written(beliefs[-1]), self._moves(beliefs)
        if not moves:
            return f"{subject} is {end}."
        if len(moves) > MOST_MOVES:
            most = max(moves, key=lambda move: abs(move.after - move.before))
            return (
                f"{subject} went from {start} to {end}; {_cause(most)} moved it most, from "
                f"{written(most.before)} to {written(most.after)}."
            )
        path = ", then ".join(f"to {written(move.after)} with {_cause(move)}" for move in moves)
        return f"{subject} went from {start} {path}."


def _usual_values(profile: TrainingProfile) -> np.ndarray:
    """[3, width]: each column's low, middle and high values, or its commonest categories."""
    values = np.quantile(profile.quantiles, [0, 0.5, 1], axis=1).astype(np.float32)
    for slot, shares in enumerate(profile.category_shares):
        if shares:
            values[:, slot] = np.resize(np.argsort(shares)[::-1], len(values))
    return values


def _cause(move: Move) -> str:
    return _joined((*move.features, *(f"{name} being unavailable" for name in move.unavailable)))


def _joined(names: tuple[str, ...]) -> str:
    return " and ".join(filter(None, (", ".join(names[:-1]), names[-1])))


def _money(amount: float) -> str:
    return f"{amount:,.2f}" if amount >= 0.1 or not amount else f"{amount:.2g}"


def _percent(probability: float) -> str:
    """Never 0% or 100%, which no model can vouch for."""
    if not 0.001 <= probability <= 0.999:
        return "under 0.1%" if probability < 0.5 else "over 99.9%"
    return f"{probability:.{0 if 0.1 <= probability <= 0.9 else 1}%}"


def why_stopped(method: Method, running: Acquisition) -> Stop:
    """For the one case of `running`, which orders nothing more."""
    stop, state, free = _limit_met(method, running), running.state, method.schema.price_list.free
    if (refers := getattr(method.selector, "refers", None)) and refers(state):
        return NO_ARROW
    untested = state.unavailable[0, ~free].any() and not state.mask[0, ~free].any()
    return NO_RESULT if stop.kind == "decided" and untested else stop


def _limit_met(method: Method, running: Acquisition) -> Stop:
    state, schema = running.state, method.schema
    assert state.probabilities is not None
    if (rule := method.stop.sensitivity) and rule.reached(state.probabilities)[0]:
        return Stop("decided", "Sure enough: the risk is far enough from the threshold.")
    if (level := method.stop.level) and method.sure_at(level).reached(state.probabilities)[0]:
        return Stop("decided", f"Sure enough: {method.sure_at(level).description}.")
    left = ~(state.mask | state.unavailable)[0]
    if running.chains is not None:
        left &= ~running.chains.hopeless[0]
    if not left.any():
        return Stop("unavailable", "Nothing is left to be had.")
    if method.stop.price is not None:
        return _held_back(method, running) or NO_WORTH
    fits = state.costs[0] <= (state.budget - state.spent)[0]
    if getattr(method.selector, "is_list", False):
        left &= _listed(method, to_units(schema.budget))
        if not left.any():
            return Stop("decided", "The list is complete.")
        fits &= _listed(method, int(state.budget[0]))
    if hasattr(method.selector, "chart"):
        left &= method.selector.score(state)[0] > -np.inf
        if not left.any():
            return Stop("decided", "The flowchart ends here.")
    if not (left & fits).any():
        return NO_MONEY
    if not (left & fits & state.affordable[0]).any():
        return NO_ROUND
    return NO_WORTH if schema.minimises_cost else Stop("decided", "It sees no use in what is left.")


def _held_back(method: Method, running: Acquisition) -> Stop | None:
    """The limit that bars what the policy finds worth its price, if it finds anything so."""
    state, relaxed = running.state, running.relaxed(to_units(method.schema.budget))
    plan = relaxed.plan()
    if not len(wanted := plan.wanted[0, plan.features[0] != STOP]):
        return None
    money = (state.budget - state.spent)[0]
    if state.costs[0, wanted[0]] > money:
        return NO_MONEY
    if state.barred is not None and state.barred[0, wanted].any():
        return NO_ROUND
    ordered = np.isin([range(len(method.schema.features))], plan.features)
    return NO_MONEY if running.price_of(ordered)[0] > money else None


def _listed(method: Method, budget: int) -> np.ndarray:
    """[features]: on a list's order for this budget."""
    order = method.selector.at(budget)  # type: ignore[attr-defined]
    return np.isin(np.arange(len(method.schema.features)), order)
