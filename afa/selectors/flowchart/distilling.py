"""Making a policy's protocol. No test case has a say in the chart."""

from dataclasses import replace

import numpy as np

from afa.core.dataset import Cases, Dataset
from afa.core.folds import folds
from afa.core.method import Method, Stopping
from afa.core.prices import UNITS_PER_MONEY
from afa.core.schema import Schema
from afa.core.significance import standard_errors
from afa.metrics.sweeps import sample_cases
from afa.models.cross_fitting import ByFold, Candidate, CrossFitted
from afa.selectors.flowchart.chart import FEWEST_CASES, MOST_BOXES, Box, Protocol
from afa.selectors.flowchart.examples import Examples, tidied, with_counts
from afa.selectors.flowchart.following import Flowchart, compare, rounds_of
from afa.selectors.flowchart.rules import Path, Rules
from afa.selectors.flowchart.search import Search, exact_chart
from afa.stopping.sensitivity import all_and_each, bounded_threshold

MOST_CASES = 5000
FOLDS = 3
SCANS, SCANS_IN_A_FOLD = 1000, 300  # work is counted and not timed, so that charts repeat
SMALLER_WITHIN = 0.5  # standard errors of the best size's cost
# Without penalties accuracy comes first: the whole cap weighs as much as two errors in 100 cases.
CAPS_PER_ERROR = 50
MISS_FACTOR, MISS_STEPS = 1.6, 12


def has_flowchart(schema: Schema) -> bool:
    """Images have no results to read off, and a number no classes to end in."""
    return bool(schema.columns) and not schema.numbers


def flowchart_candidate(teacher: Candidate, folds: list[Dataset]) -> Candidate:
    """`teacher` as a chart; and as one more for each of `folds`, which has not seen that fold."""
    schema, (chart, penalties, boxes) = teacher.schema, _distilled(teacher.final(), folds[0])
    by_fold = []
    for fold in folds:
        cases = sample_cases(fold.train.each_once, MOST_CASES)
        # Under a held-out case's id, they all meet the teacher that has not seen the fold.
        cases = replace(cases, ids=np.full(len(cases), fold.validation.ids[0]))
        examples = Examples.of(teacher.out_of_fold(), cases)
        by_fold.append(Flowchart(schema, _chart(examples, penalties, boxes, SCANS_IN_A_FOLD)))
    final = Flowchart(schema, chart)
    return Candidate(
        schema,
        selector=final,
        predictor=final,
        stop=Stopping(rounds=rounds_of(teacher)),
        cross_fitted=CrossFitted.of(by_fold, ByFold.of(by_fold, folds), folds),
    )


def protocol_of(policy: Method, dataset: Dataset, ready: Method | None = None) -> Protocol | None:
    """To be saved with the policy. `ready` is its flowchart, if that has been made."""
    if not has_flowchart(policy.schema):
        return None
    cases = _learned_from(policy, dataset)
    chart = ready.selector.chart if ready and isinstance(ready.selector, Flowchart) else None
    rules, is_chart = Rules(policy), isinstance(policy.selector, Flowchart)
    if chart is None or rules.dearest(chart, Path()) > rules.budget:
        chart = _distilled(policy, dataset)[0]
    elif is_chart:
        chart = with_counts(_decided_by(policy, chart), Examples.of(policy, cases))
    elif policy.stop.sensitivity:  # the ready one was made before the threshold was set
        chart = _distilled(policy, dataset)[0]
    tested = compare(chart, policy, dataset.test) if len(dataset.test) else None
    return Protocol(chart, len(cases), tested)


def _learned_from(policy: Method, dataset: Dataset) -> Cases:
    """A sensitivity is checked on the validation cases, so the chart does not learn from them."""
    cases = dataset.train if policy.stop.sensitivity else dataset.development
    return sample_cases(cases.each_once, MOST_CASES)


def _distilled(policy: Method, dataset: Dataset) -> tuple[Box, np.ndarray, int]:
    """The chart, with the penalties and the size that it was made for."""
    cases = _learned_from(policy, dataset)
    examples, penalties = Examples.of(policy, cases), _penalties(policy)
    boxes = _best_size(examples, penalties, cases)
    if policy.stop.sensitivity:
        return (*_sensitive_chart(examples, penalties, boxes, dataset.validation.each_once), boxes)
    return _chart(examples, penalties, boxes), penalties, boxes


def _decided_by(policy: Method, box: Box) -> Box:
    branches = tuple(_decided_by(policy, branch) for branch in box.branches)
    decision = int(policy.decide(np.array(box.probabilities, dtype=np.float32)))
    return replace(box, decision=decision, branches=branches)


def _penalties(policy: Method) -> np.ndarray:
    """In money: [true class, decided class]."""
    schema, penalties = policy.schema, policy.schema.penalty_matrix.copy()
    if schema.penalties is None:
        cap = min(Rules(policy).budget, schema.price_list.total()) / UNITS_PER_MONEY
        penalties *= CAPS_PER_ERROR * (cap or 1)
    if rule := policy.stop.sensitivity:  # a miss costs what would give the policy's threshold
        positive, negative = rule.positive, 1 - rule.positive
        alarm = penalties[negative, positive] - penalties[negative, negative]
        alarm = alarm if alarm > 0 else CAPS_PER_ERROR * max(policy.budget, 1)
        penalties = np.zeros((2, 2))
        penalties[negative, positive] = alarm
        penalties[positive, negative] = alarm * np.exp(-np.clip(rule.threshold, -5, 5))
    return penalties


def _search(examples: Examples, penalties: np.ndarray, boxes: int, scans: int) -> Search:
    search = Search(examples, penalties)
    search.improve(boxes, scans // 2)
    search.graft(search.root, exact_chart(examples, penalties, search.chart(boxes)))
    search.improve(boxes, scans)
    return search


def _chart(examples: Examples, penalties: np.ndarray, boxes: int, scans: int = SCANS) -> Box:
    return tidied(_search(examples, penalties, boxes, scans).chart(boxes), examples, penalties)


def _best_size(examples: Examples, penalties: np.ndarray, cases: Cases) -> int:
    """By cross-validation: the fewest boxes that do about as well as any number."""
    if len(cases) < 2 * FEWEST_CASES:
        return 1
    fold, costs = folds(cases, FOLDS), np.empty((len(cases), MOST_BOXES))
    for held in (fold == index for index in np.unique(fold)):
        search = _search(examples[~held], penalties, MOST_BOXES, SCANS_IN_A_FOLD)
        charts = [search.chart(boxes) for boxes in range(1, MOST_BOXES + 1)]
        found = {chart: examples[held].costs(chart, penalties) for chart in set(charts)}
        costs[held] = np.column_stack([found[chart] for chart in charts])
    excess = costs - costs[:, [costs.mean(axis=0).argmin()]]
    close = excess.mean(axis=0) <= SMALLER_WITHIN * standard_errors(excess, cases.groups)
    return int(close.argmax()) + 1


def _sensitive_chart(
    examples: Examples, penalties: np.ndarray, boxes: int, held: Cases
) -> tuple[Box, np.ndarray]:
    """Raise the penalty for a miss until the chart misses no more of the `held` positive cases
    than the policy's own threshold was allowed to, in any subgroup.
    """
    rules, positive = examples.rules, examples.rules.schema.positive_class
    held = held[held.labels == positive]
    values, parts = rules.obtainable(held.values), all_and_each(len(held), held.subgroups)
    assert rules.schema.sensitivity is not None
    # Of scores 0, 1, 2, … the threshold leaves as many below it as may be missed.
    allowed = [
        round(bounded_threshold(np.arange(len(p)), rules.schema.sensitivity)[0]) for p in parts
    ]
    penalties = penalties.copy()
    penalties[positive] /= MISS_FACTOR
    for _ in range(MISS_STEPS):
        chart = _chart(examples, penalties, boxes, SCANS_IN_A_FOLD)
        missed = chart.decide(values) != positive
        if all(missed[rows].sum() <= most for rows, most in zip(parts, allowed, strict=True)):
            return chart, penalties
        penalties[positive] *= MISS_FACTOR
    return tidied(Box(positive), examples, penalties), penalties
