"""What the hospital has now, given a policy's advantages on held-out cases."""

from dataclasses import replace

import numpy as np

from afa.choosing.aims import NEVER
from afa.choosing.choice import Choice
from afa.choosing.selection import FIXED_LIST
from afa.core.dataset import Cases, Dataset
from afa.core.saved_method import SavedMethod
from afa.core.stop_rules import SensitivityRule, log_odds
from afa.graph import REFINED
from afa.metrics.existing_scores import ScoreRule, fit_rule
from afa.metrics.practice import recorded_probabilities, shows_practice
from afa.metrics.sweeps import sample_cases
from afa.models.calibration import calibrated_on, uncalibrated
from afa.models.cross_fitting import ByFold, Candidate, CrossFitted, common_held_out, shared_folds
from afa.models.tables.subsets import ModelPerList, fit_complete
from afa.reading.penalties import independent_positives
from afa.selectors.lists import FixedOrder
from afa.stopping.sensitivity import bounded_threshold


def fit_practice(choice: Choice) -> SavedMethod | None:
    """It orders nothing, and decides on what was recorded. None if the records show no practice.

    Its predictor is the policy's, unless another reads the records better: a flowchart or a short
    list would ignore most of what clinicians ordered, and none has learned from who was tested.
    """
    dataset, schema = choice.dataset, choice.dataset.schema
    if not any(shows_practice(schema, cases) for cases in (dataset.train, dataset.validation)):
        return None
    names = dict.fromkeys([choice.chosen, REFINED.name, FIXED_LIST])
    candidates = [choice.candidates[name] for name in names if name in choice.candidates]
    cases = sample_cases(common_held_out(candidates, choice.view), choice.settings.max_cases)
    candidates.append(_fitted_to_records(choice, shared_folds(candidates, choice.view)))
    fitted, losses = [], []
    for candidate in map(uncalibrated, candidates):
        found = recorded_probabilities(candidate.out_of_fold(), cases)[:, None]
        fitted.append(calibrated_on(candidate, found, np.ones((len(cases), 1)), cases))
        found = recorded_probabilities(fitted[-1].out_of_fold(), cases)
        losses.append(schema.task.losses(found, cases))
    best = fitted[int(np.argmin(np.mean(losses, axis=1)))]
    practice = SavedMethod(schema, FixedOrder([]), best.predictor, intervals=best.intervals)
    return with_target(practice, dataset.validation)


def with_target(practice: SavedMethod, cases: Cases) -> SavedMethod:
    """With a threshold from `cases`, if the policy promises a sensitivity."""
    schema, positive = practice.schema, practice.schema.positive_class
    if schema.sensitivity is None:
        return practice
    positives = independent_positives(cases, positive)
    odds = log_odds(recorded_probabilities(practice, positives), positive)
    threshold, promised = bounded_threshold(odds, schema.sensitivity, positives.subgroups)
    unstopped = SensitivityRule(positive, threshold, width=NEVER, budget=0, early_from=NEVER)
    rule = replace(unstopped, positives=len(positives), promised=promised)
    return practice.stopping(sensitivity=rule)


def _fitted_to_records(choice: Choice, folds: list[Dataset]) -> Candidate:
    """The model of every column, fitted to the rows with their gaps."""
    listed, ids = choice.candidates[FIXED_LIST], choice.dataset.development.ids

    def once(cases: Cases) -> Cases:
        return cases[np.isin(cases.ids, ids)].as_recorded

    held = [replace(f, train=once(f.train), validation=once(f.validation)) for f in folds]
    final, by_fold = fit_complete(held[0], held, choice.seed)
    every = np.ones((1, len(listed.schema.features)), dtype=bool)
    predictor, *others = (
        ModelPerList(every, [model], has_missing=every[0], fallback=listed.predictor)
        for model in (final, *by_fold)
    )
    cross_fitted = CrossFitted(listed.selector, ByFold.of(others, folds))
    return Candidate(listed.schema, listed.selector, predictor, cross_fitted=cross_fitted)


def fit_score_rules(choice: Choice) -> list[ScoreRule]:
    """One for each of `schema.compared`, from every training and validation case that has it."""
    schema, rules = choice.dataset.schema, []
    for index in range(len(schema.compared)):
        cases = _with_score(choice.dataset.development, index)
        assert cases.scores is not None
        sensitivity = _sensitivity(choice, index) if schema.is_binary else None
        truth = schema.task.truth(cases)
        rules.append(fit_rule(schema, cases.scores[:, index], truth, sensitivity))
    return rules


def _sensitivity(choice: Choice, score: int) -> float:
    """The policy's, on held-out cases; on those with the `score`, if any positive one has it."""
    policy, cases = choice.limited(choice.chosen), choice.dataset.validation
    if policy.stop.sensitivity is None:  # with a target, no model learns from validation cases
        unseen, cases = choice.candidate(choice.chosen).out_of_fold(), choice.aim.cases
        policy = replace(policy, selector=unseen.selector, predictor=unseen.predictor)
    positives = cases[cases.labels == policy.schema.positive_class]
    positives = _with_score(positives, score) or positives
    ends = [policy.run(draw, ends_only=True).probabilities[:, -1] for draw in positives.draws]
    return float(np.mean(policy.decide(np.concatenate(ends)) == policy.schema.positive_class))


def _with_score(cases: Cases, index: int) -> Cases:
    assert cases.scores is not None
    return cases[~np.isnan(cases.scores[:, index])]
