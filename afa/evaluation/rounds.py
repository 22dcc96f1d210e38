"""What one, two, three and unlimited rounds cost and achieve, beside two fixed ways to order."""

from dataclasses import dataclass, replace

import numpy as np

from afa.core.folds import training_view
from afa.core.method import Method
from afa.core.prices import to_units
from afa.core.schema import Schema
from afa.core.state import STOP
from afa.core.trace import Trace
from afa.evaluation.bootstrap import Estimate, estimate
from afa.evaluation.choice import Choice
from afa.evaluation.frontier import Limits
from afa.evaluation.headline import mean_error
from afa.evaluation.results import FIXED_LIST, STOPPED_LIST, InRounds, RoundsKind, RoundsTable
from afa.evaluation.scoring import sample_cases
from afa.graph import METHODS
from afa.methods.finishing import with_rounds
from afa.methods.orders import FixedOrder, ListPerBudget
from afa.methods.rounds.baselines import Baselines, Listed
from afa.methods.rounds.fixed import AllAtOnce, TwoSteps
from afa.methods.rounds.planner import LearnedRounds

COUNTS = (1, 2, 3)
BASELINE_CASES = 2000


@dataclass(frozen=True)
class Way:
    kind: RoundsKind
    method: Method
    stops: bool = True


def compared_method(choice: Choice) -> str:
    """The saved one, unless that is the fixed list, which has no use for a second round."""
    return choice.chosen if METHODS[choice.chosen].stops else choice.adaptive


def ways_to_order(choice: Choice) -> list[Way]:
    """The panel, the two-step list, and the method with ever more rounds; from held-out cases."""
    view, method = training_view(choice.dataset), choice.method(compared_method(choice))
    counts = sorted({*COUNTS, view.schema.rounds or 1})
    limited = [with_rounds(method, view, count, choice.seed) for count in (*counts, None)]
    lists = [_listed(choice.method(name)) for name in (STOPPED_LIST, FIXED_LIST)]
    if isinstance(planner := limited[0].rounds, LearnedRounds) and planner.options.overlap:
        usual = planner.options.usual
        order = np.argsort(-usual, kind="stable")[: np.count_nonzero(usual)]
        lists.append(Listed(order.tolist(), method))
    cases = sample_cases(choice.aim.cases, BASELINE_CASES)
    if view.schema.minimises_cost:
        baselines = Baselines(lists, cases)
        panel = baselines.panel().stopping_at(None)
    else:  # the limits cut each list to length
        baselines = Baselines(lists[:1], cases)
        panel = replace(choice.method(FIXED_LIST), rounds=AllAtOnce(view.schema, 1))
    two_steps = baselines.two_steps().stopping_at(choice.stop_level)
    ways = [Way("panel", panel, stops=False), Way("two_steps", two_steps)]
    return ways + [Way("policy", one) for one in limited]


def rounds_table(choice: Choice) -> RoundsTable | None:
    """Only where the data set has rounds or minutes, since each row is fitted for it."""
    schema, aim, test = choice.dataset.schema, choice.aim, choice.dataset.test
    if not (schema.rounds or schema.minutes):
        return None

    def interval(values: np.ndarray, groups: np.ndarray | None = test.groups) -> Estimate:
        return estimate(values, choice.settings.draws, groups)

    name, sample = compared_method(choice), sample_cases(test, choice.settings.max_cases)
    rows, panel_costs = [], None
    for way in ways_to_order(choice):
        limits = aim.recommended(aim.frontier(way.method, way.stops), choice.target(choice.chosen))
        outcomes = aim.measure(way.method, limits, test).outcomes
        method, costs = aim.limited(way.method, limits), outcomes.costs[:, 0]
        panel_costs = costs if panel_costs is None else panel_costs
        trace = method.run(sample, limits.budget)
        count = method.rounds.count if method.rounds else None
        used = (trace.by_ask if count else trace).step_rounds.max(axis=1, initial=0)
        minutes = minutes_to_decide(schema, trace) if schema.minutes else None
        rows.append(
            InRounds(
                kind=way.kind,
                most_rounds=count,
                saved=way.kind == "policy" and name == choice.chosen and count == schema.rounds,
                budget=limits.budget,
                confidence=method.stop_level,
                steps=[] if way.kind == "policy" else _steps(method, limits, trace),
                rounds=used.mean(),
                minutes=None if minutes is None else interval(minutes, sample.groups),
                spent=interval(outcomes.spent[:, 0]),
                wrong=mean_error(outcomes, choice.settings.draws, test.groups),
                score=interval(outcomes.shares()[:, 0]),
                cost=interval(costs) if schema.has_penalties else None,
                cost_vs_panel=interval(costs - panel_costs) if schema.has_penalties else None,
            )
        )
    return RoundsTable(method=name, has_fees=bool(schema.price_list.fees.any()), rows=rows)


def minutes_to_decide(schema: Schema, trace: Trace) -> np.ndarray:
    """[cases]: each round takes as long as its slowest result."""
    rows, steps = np.nonzero(trace.order != STOP)
    rounds = trace.step_rounds[rows, steps]
    waits = np.zeros((len(trace.order), rounds.max(initial=0) + 1))
    np.maximum.at(waits, (rows, rounds), np.array(schema.minutes)[trace.order[rows, steps]])
    return waits.sum(axis=1)


def _listed(method: Method) -> Listed:
    assert isinstance(method.selector, FixedOrder | ListPerBudget)
    return Listed(method.selector.at(to_units(method.schema.budget)), method)


def _steps(method: Method, limits: Limits, trace: Trace) -> list[list[str]]:
    """What a fixed way orders in each of its steps, as far as some case gets to it."""
    assert isinstance(method.selector, FixedOrder | ListPerBudget)
    order = method.selector.at(to_units(limits.budget))
    count = 2 if isinstance(method.rounds, TwoSteps) else 1
    bought = (trace.order[trace.step_rounds == number + 1] for number in range(count))
    return [[method.schema.features[f].name for f in order if f in step] for step in bought]
