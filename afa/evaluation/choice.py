"""Which method becomes the saved policy. Only validation cases have a say."""

import numpy as np

from afa.core.dataset import Cases, Dataset
from afa.core.method import Method
from afa.evaluation.results import BASELINE, CONTROLS
from afa.evaluation.scoring import ROUNDING, mean_cost, mean_score
from afa.evaluation.settings import EvaluateSettings


def sample_cases(cases: Cases, limit: int) -> Cases:
    """At most about `limit` cases, class by class, so that a rare class is never lost."""
    if len(cases) <= limit:
        return cases
    random = np.random.default_rng(0)
    by_class = [np.flatnonzero(cases.labels == label) for label in np.unique(cases.labels)]
    counts = [max(1, round(len(rows) * limit / len(cases))) for rows in by_class]
    picks = [random.permutation(rows)[:count] for rows, count in zip(by_class, counts, strict=True)]
    return cases[np.sort(np.concatenate(picks))]


def validation_objective(method: Method, cases: Cases) -> float:
    """Lower is better: mean price plus penalty where there are penalties, else −`mean_score`."""
    if method.schema.penalties is not None:
        return mean_cost(method, cases)
    return -mean_score(method, cases)


def validation_objectives(
    dataset: Dataset, methods: dict[str, Method], settings: EvaluateSettings
) -> dict[str, float]:
    """The objective of each method that may win."""
    cases = sample_cases(dataset.validation, settings.max_cases)
    return {
        name: validation_objective(method.stopping_at(settings.confidence), cases)
        for name, method in methods.items()
        if name not in CONTROLS
    }


def winner(objectives: dict[str, float]) -> str:
    """On a tie the fixed list wins: it is the simplest to follow."""
    tied = [n for n, value in objectives.items() if value <= min(objectives.values()) + ROUNDING]
    return BASELINE if BASELINE in tied else tied[0]


def choose(
    dataset: Dataset, methods: dict[str, Method], settings: EvaluateSettings
) -> tuple[str, Method]:
    """The winner, set to stop at `settings.confidence`."""
    name = winner(validation_objectives(dataset, methods, settings))
    return name, methods[name].stopping_at(settings.confidence)
