"""Making a policy's protocol. No test case has a say in the chart."""

from dataclasses import replace

import numpy as np

from afa.core.dataset import Cases, Dataset
from afa.core.folds import folds
from afa.core.method import Method
from afa.core.prices import UNITS_PER_MONEY
from afa.core.selection import standard_errors
from afa.evaluation.scoring import sample_cases
from afa.evaluation.sensitivity import bounded_threshold
from afa.protocol.chart import FEWEST_CASES, MOST_BOXES, Box, Protocol
from afa.protocol.comparing import compare
from afa.protocol.exact import exact_chart
from afa.protocol.examples import Examples
from afa.protocol.ordering import Rules
from afa.protocol.search import Search
from afa.protocol.tidying import tidied

MOST_CASES = 5000
FOLDS = 3
SCANS, SCANS_IN_A_FOLD = 1000, 300  # work is counted and not timed, so that charts repeat
SMALLER_WITHIN = 0.5  # standard errors of the best size's cost
# Without penalties accuracy comes first: the whole cap weighs as much as two errors in 100 cases.
CAPS_PER_ERROR = 50
MISS_FACTOR, MISS_STEPS = 1.6, 12


def with_protocol(policy: Method, dataset: Dataset) -> Method:
    """To be saved. A policy for images or for a number has none."""
    if policy.schema.numbers or not policy.schema.columns:
        return policy
    return replace(policy, protocol=distil(policy, dataset))


def distil(policy: Method, dataset: Dataset) -> Protocol:
    # A sensitivity is checked on the validation cases, so the chart does not learn from them.
    cases = dataset.train if policy.sensitivity_rule else dataset.development
    cases = sample_cases(cases, MOST_CASES)
    examples, penalties = Examples.of(policy, cases), _penalties(policy)
    boxes = _best_size(examples, penalties, cases)
    if policy.sensitivity_rule:
        chart = _sensitive_chart(examples, penalties, boxes, dataset.validation)
    else:
        chart = _chart(examples, penalties, boxes)
    tested = compare(chart, policy, dataset.test) if len(dataset.test) else None
    return Protocol(chart, len(cases), tested)


def _penalties(policy: Method) -> np.ndarray:
    """In money: [true class, decided class]."""
    schema, penalties = policy.schema, policy.schema.penalty_matrix.copy()
    if schema.penalties is None:
        cap = min(Rules(policy).budget, schema.price_list.total()) / UNITS_PER_MONEY
        penalties *= CAPS_PER_ERROR * (cap or 1)
    if rule := policy.sensitivity_rule:  # a miss costs what would give the policy's threshold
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


def _sensitive_chart(examples: Examples, penalties: np.ndarray, boxes: int, held: Cases) -> Box:
    """Raise the penalty for a miss until the chart misses no more of the `held` positive cases
    than the policy's own threshold was allowed to.
    """
    rules, positive = examples.rules, examples.rules.schema.positive_class
    values = rules.obtainable(held.values[held.labels == positive])
    assert rules.schema.sensitivity is not None
    # Of scores 0, 1, 2, … the threshold leaves as many below it as may be missed.
    allowed = round(bounded_threshold(np.arange(len(values)), rules.schema.sensitivity)[0])
    penalties = penalties.copy()
    penalties[positive] /= MISS_FACTOR
    for _ in range(MISS_STEPS):
        chart = _chart(examples, penalties, boxes, SCANS_IN_A_FOLD)
        if (chart.decide(values) != positive).sum() <= allowed:
            return chart
        penalties[positive] *= MISS_FACTOR
    return tidied(Box(positive), examples, penalties)
