"""Giving a trained method its calibration and stop rule, and comparing variants of one."""

import numpy as np

from afa.core.dataset import Cases, Dataset
from afa.core.method import Method
from afa.core.significance import winner
from afa.models.calibration import Calibrated, calibrate
from afa.models.cross_fitting import Candidate, common_held_out
from afa.stopping.rounds import AllAtOnce
from afa.stopping.training import in_rounds, stop_when_not_worth_it

MAX_CASES = 4000
# With prices, candidates are compared at every fourth budget of the curve.
BUDGET_STRIDE = 4


def with_stop_rule(method: Candidate, dataset: Dataset, seed: int, stops: bool = True) -> Candidate:
    """Calibrate; where errors have penalties, stop once no purchase is worth its price; and
    where the data set has rounds, order in rounds.
    """
    if not isinstance(method.predictor, Calibrated):
        method = calibrate(method, method.held_out(dataset).sample(MAX_CASES, seed))
        if stops and dataset.schema.minimises_cost:
            method = stop_when_not_worth_it(method, _tuning_cases(method, dataset, seed), seed)
    return with_rounds(method, dataset, dataset.schema.rounds, seed, stops)


def with_rounds(
    method: Candidate, dataset: Dataset, count: int | None, seed: int, stops: bool = True
) -> Candidate:
    """With at most `count` rounds; with None, one feature at a time."""
    if count is None:
        return method.stopping(rounds=None)
    if method.stop.rounds and method.stop.rounds.count == count:
        return method
    if not stops:
        return method.stopping(rounds=AllAtOnce(method.schema, count))
    return in_rounds(method, _tuning_cases(method, dataset, seed), count, seed)


def _tuning_cases(method: Candidate, dataset: Dataset, seed: int) -> Cases:
    held_out = method.held_out(dataset).sample(MAX_CASES, seed)
    # Training cases fill up a small split; a predictor is surer of them than of new ones.
    others = dataset.train[~np.isin(dataset.train.ids, held_out.ids)]
    extra = others.sample(max(0, MAX_CASES // 4 - len(held_out)), seed)
    return Cases.join([held_out, extra])


def best_candidate(
    candidates: list[Candidate], dataset: Dataset, seed: int, margin: float = 1.0
) -> Candidate:
    """The first, unless another is `margin` standard errors better on held-out cases."""
    if len(candidates) == 1:
        return candidates[0]
    if dataset.schema.minimises_cost or dataset.schema.rounds:
        candidates = [with_stop_rule(method, dataset, seed) for method in candidates]
    cases = common_held_out(candidates, dataset).sample(MAX_CASES, seed)
    losses = np.stack([_case_losses(method.out_of_fold(), cases) for method in candidates])
    return candidates[winner(losses, margin, cases.groups)]


def _case_losses(method: Method, cases: Cases) -> np.ndarray:
    """[cases]: price plus penalty where there are penalties, else the loss over the budgets."""
    schema = method.schema
    if schema.minimises_cost:
        trace = method.run(cases)
        decisions = method.decide(trace.probabilities[:, -1])
        return trace.spent[:, -1] + schema.task.penalties(schema.task.truth(cases), decisions)
    if not method.budgets_are_prefixes:
        budgets = schema.curve_budgets[1::BUDGET_STRIDE] or schema.curve_budgets
        runs = (method.run(cases, budget, ends_only=True) for budget in budgets)
        beliefs = np.stack([trace.probabilities[:, -1] for trace in runs], axis=1)
    else:
        beliefs = method.run(cases).padded(schema.most_steps).probabilities[:, 1:]
    return schema.task.losses(beliefs, cases).mean(axis=1)
