"""Fitting a saved policy to another site or year. What it has learned to order and predict stays.

Its probabilities get an intercept and a slope, and its stop rule is fitted to those. The positive
cases that renew a promise of sensitivity fit nothing else.
"""

from dataclasses import replace

import numpy as np

from afa.choosing.aims import NEVER, aim_for
from afa.choosing.baselines import with_target
from afa.choosing.frontier import Limits
from afa.choosing.mean_budget import ceiling
from afa.choosing.settings import EvaluateSettings
from afa.core.dataset import Cases, Dataset
from afa.core.errors import InputError
from afa.core.folds import folds
from afa.core.method import Method
from afa.core.saved_method import SavedMethod
from afa.core.schema import Schema
from afa.core.tasks import softmax
from afa.core.training_profile import TrainingProfile
from afa.metrics.existing_scores import ScoreRule, fit_rule
from afa.metrics.flags import calibration_flags, named, named_class, size_flags
from afa.metrics.formats import formats_for
from afa.metrics.intervals import count_groups
from afa.metrics.measure import measure, run_policy
from afa.metrics.pooling import pooled
from afa.metrics.practice import recorded_probabilities
from afa.metrics.sweeps import outcomes_at, sample_cases
from afa.metrics.validation import curves_of
from afa.models.calibration import Calibrated, calibrated_on
from afa.models.cross_fitting import Candidate
from afa.reading.penalties import independent_positives, positives_needed
from afa.reading.scores import FEWEST_SCORED
from afa.running.monitoring import promised_rows
from afa.running.validating import LabelledTable, trained_on
from afa.selectors.flowchart.distilling import protocol_of
from afa.selectors.flowchart.following import Flowchart
from afa.stopping.fitting import MAX_CASES, best_candidate
from afa.stopping.price import WorthItsPrice
from afa.stopping.rounds import LearnedRounds, TwoSteps
from afa.stopping.sensitivity import require_kept_promise
from afa.stopping.training import in_rounds, stop_when_not_worth_it

FEWEST_PATIENTS, MOST_CASES = 30, 20_000
FEWEST_FITTED = 10  # positive patients for the calibration, beside those for a threshold
PASSES = 3  # calibration moves where cases stop, and it is there that it has to hold
SHOWN = ["observed_to_expected", "bias", "coverage", "sensitivity", "specificity"]
SHOWN += ["mean_spend", "mean_cost"]


def require_recalibratable(method: Method) -> None:
    if not method.schema.columns:
        raise InputError("only a policy for tables can be recalibrated; train on the new images")
    if isinstance(method.selector, Flowchart):
        raise InputError(
            "this policy is a flowchart, whose boxes count the cases that it was trained on. Train "
            "on the new rows, or recalibrate a policy of another method, whose protocol is renewed"
        )


def recalibrated(
    old: SavedMethod, name: str, origin: str, table: LabelledTable
) -> tuple[SavedMethod, list[str]]:
    """With what to tell the user. `origin` is the id of `old`."""
    schema, seen = old.schema, trained_on(old, table.cases)
    cases, notes = _with_levels(schema, table.cases[~seen]), list(table.notes)
    if seen.any():
        notes.append(f"Rows that the policy has learned from, which are left out: {seen.sum():,}.")
    count = count_groups(cases.groups, len(cases))
    if count < FEWEST_PATIENTS or len(np.unique(cases.labels)) < 2:
        raise InputError(
            f"recalibrating takes {FEWEST_PATIENTS} labelled patients that the policy has not "
            f"learned from, and more than one outcome among them; this table has {count:,}"
        )
    if table.unlabelled:
        notes.append(
            f"Warning: rows without an outcome are left out: {table.unlabelled:,}. If one outcome "
            "is known sooner than another, the new probabilities are biased; wait for the rest."
        )
    dataset = _split(old, cases)
    fitted = sample_cases(dataset.train, MOST_CASES)
    start = method = Candidate.of(old)
    for _ in range(PASSES):
        ends = [_beliefs(start, method, draw) for draw in fitted.draws]
        method = _calibrated(start, np.stack(ends, axis=1), fitted)
        # The threshold's own cases must not sway where the others stop.
        method = _with_limits(method, start, replace(dataset, validation=fitted))
    method = _with_limits(_with_stop_rule(method, fitted), start, dataset)
    method = _within_mean_budget(method, replace(dataset, train=fitted))
    require_kept_promise(method, dataset.validation, dataset.train)

    profile = TrainingProfile.of(schema, cases.as_recorded)
    new = replace(
        old,
        predictor=method.predictor,
        stop=method.stop,
        intervals=method.intervals,
        profile=old.profile.renewed(profile) if old.profile else profile,
        curves=curves_of(method, name, method.budget, cases),
        protocol=old.protocol and protocol_of(method.final(), dataset),
        practice=old.practice and _practice(old.practice, dataset),
        score_rules=_score_rules(method, cases),
        recalibrated_from=origin,
    )
    return new, notes + _changes(old, new, cases)


def _with_levels(schema: Schema, cases: Cases) -> Cases:
    """A policy keeps no edges of a number's levels. Each lies nearer to the narrower level."""
    if schema.numbers is None:
        return cases
    means = np.array(schema.numbers.means)
    widths = np.sqrt(schema.numbers.variances) + 1e-3 * schema.numbers.deviation
    edges = means[:-1] + np.diff(means) * widths[:-1] / (widths[:-1] + widths[1:])
    return replace(cases, labels=edges.searchsorted(schema.numbers.truth(cases)))


def _split(method: Method, cases: Cases) -> Dataset:
    """For a promise, half of the patients are kept for its threshold, or as many as it needs."""
    schema, rule = method.schema, method.stop.sensitivity
    if rule is None or schema.sensitivity is None:
        return Dataset(schema, cases, cases[:0], cases[:0])
    random, needed = np.random.default_rng(0), positives_needed(schema.sensitivity)
    positives = independent_positives(cases, rule.positive)
    positives = positives[random.permutation(len(positives))]
    count = len(positives) // 2
    for whom, rows in promised_rows(schema, positives).items():
        if rows.sum() < needed + FEWEST_FITTED:
            raise InputError(
                f"renewing the promise of {100 * schema.sensitivity:g}% sensitivity{whom} takes "
                f"{needed + FEWEST_FITTED:,} patients with {named_class(schema, rule.positive)}: "
                f"{needed:,} for the threshold, and {FEWEST_FITTED} others for the calibration. "
                f"This table has {rows.sum():,}; collect more cases, or train for this site"
            )
        count = max(count, np.flatnonzero(rows)[needed - 1] + 1)
    # The same share of the others, so that both parts keep the table's prevalence.
    every, ill = (one.ids if one.groups is None else one.groups for one in (cases, positives))
    others = random.permutation(np.setdiff1d(every, ill))
    kept = np.isin(every, [*ill[:count], *others[: round(len(others) * count / len(ill))]])
    return Dataset(schema, cases[~kept], cases[kept], cases[:0])


def _beliefs(old: Method, stopped: Method, cases: Cases) -> np.ndarray:
    """[cases, classes]: the old predictor's, where the `stopped` method leaves each case."""
    found = run_policy(stopped, stopped.budget, cases).probabilities
    if (latest := stopped.predictor) is old.predictor:
        return found
    assert isinstance(latest, Calibrated) and latest.offsets is not None
    return softmax((np.log(found.clip(1e-40)) - latest.offsets) / latest.power)


def _calibrated(method: Candidate, probabilities: np.ndarray, cases: Cases) -> Candidate:
    """From `probabilities` [cases, draws, classes]."""
    weights = np.full(probabilities.shape[:2], 1 / probabilities.shape[1])
    method = calibrated_on(method, probabilities, weights, cases, intercepts=True)
    price, rounds, intervals = method.stop.price, method.stop.rounds, method.intervals
    if isinstance(price, WorthItsPrice):  # these hold a number's intervals too
        price = replace(price, intervals=intervals)
    if isinstance(rounds, LearnedRounds):
        rounds = replace(rounds, options=replace(rounds.options, intervals=intervals))
    return method.stopping(price=price, rounds=rounds)


def _with_limits(method: Candidate, old: Method, dataset: Dataset) -> Candidate:
    """The threshold of a promise. Or else a confidence: the old one, unless cases now reach that so
    soon that the score falls, as where nearly everyone is ill.
    """
    schema, settings = method.schema, EvaluateSettings()
    if rule := old.stop.sensitivity:
        aim = aim_for(dataset, settings, dataset.train)
        return aim.limited(method, Limits(rule.budget, rule.width))
    if old.stop.level is None or schema.numbers:
        return method
    cases, budgets = sample_cases(dataset.train, MAX_CASES), [method.budget]
    stricter = [level for level in schema.task.stop_levels if level > old.stop.level]
    levels = [old.stop.level, *reversed(stricter), None]
    scores = outcomes_at(method.stopping(level=None), cases, budgets, levels).scores()
    wanted = min(outcomes_at(old, cases, budgets).scores()[0], scores.max()) - settings.tolerance
    return method.stopping(level=levels[int((scores >= wanted).argmax())])


def _with_stop_rule(method: Candidate, cases: Cases) -> Candidate:
    """The old rule reads the new probabilities, and learned from more cases. So one that is learned
    from these has to beat it on a third of them.
    """
    schema, rounds, cases = method.schema, method.stop.rounds, cases.draws[0]
    if not schema.minimises_cost:
        return method
    if isinstance(rounds, TwoSteps):  # one number, for which no cases need be held out
        doubts = method.expected_penalty(method.run(cases).probabilities)
        cuts = [0, *np.quantile(doubts, np.arange(1, 10) / 10).tolist(), 2 * float(doubts.max())]
        rivals = [method.stopping(rounds=replace(rounds, least_penalty=cut)) for cut in cuts]
        return best_candidate([method, *rivals], Dataset(schema, cases, cases, cases[:0]), seed=0)
    held = folds(cases, 3) == 0
    learned, new = cases[~held].sample(MAX_CASES, 0), method
    if method.stop.price:
        new = stop_when_not_worth_it(new, learned, seed=0)
    if isinstance(rounds, LearnedRounds):
        new = in_rounds(new, learned, rounds.count, seed=0)
    dataset = Dataset(schema, learned, cases[held], cases[:0])
    return method if new is method else best_candidate([method, new], dataset, seed=0)


def _within_mean_budget(method: Candidate, dataset: Dataset) -> Candidate:
    """If it would spend more than that here, with the best limits that do not."""
    schema, cases, rule = method.schema, dataset.train.draws[0], method.stop.sensitivity
    most = schema.mean_budget
    if most is None or ceiling(method.run(cases, ends_only=True).spent[:, -1], cases) <= most:
        return method
    aim = aim_for(dataset, EvaluateSettings(), cases)
    stops = rule.width < NEVER if rule else method.stop.level is not None
    frontier = aim.frontier(method.stopping(level=None), stops)
    return aim.limited(method, aim.recommended(frontier, target=np.inf))


def _practice(practice: Method, dataset: Dataset) -> SavedMethod:
    """What the policy is compared with gets the same repair."""
    found = recorded_probabilities(practice, dataset.train)[:, None]
    new = _calibrated(Candidate.of(practice), found, dataset.train)
    return with_target(SavedMethod.of(new), dataset.validation)


def _score_rules(method: Method, cases: Cases) -> list[ScoreRule]:
    """At the new policy's sensitivity. They end before the first score that this table lacks."""
    schema, rules = method.schema, []
    decided = run_policy(method, method.budget, cases)
    for scores in () if cases.scores is None else cases.scores.T:
        has = ~np.isnan(scores)
        scores, own = scores[has], decided[has]
        if len(own) < FEWEST_SCORED or not (np.ptp(scores) and np.ptp(own.labels)):
            break
        caught = own.decisions[own.labels == own.positive] == own.positive
        sensitivity = caught.mean() if schema.is_binary else None
        rules.append(fit_rule(schema, scores, own.labels, sensitivity))
    return rules


def _changes(old: SavedMethod, new: SavedMethod, cases: Cases) -> list[str]:
    runs = [[run_policy(one, one.budget, draw) for draw in cases.draws] for one in (old, new)]
    before, after = (pooled([measure(one) for one in draws]) for draws in runs)
    origin = new.recalibrated_from
    lines = [f"Recalibrated {origin} on {len(cases):,} rows. On these, which flatter the new one:"]
    formats = formats_for(old.schema.budget, old.schema.numbers)
    for key in filter(after.figures.get, SHOWN):
        was, now = (formats[key].full(found.figures[key]) for found in (before, after))
        lines.append(f"  {key.replace('_', ' ')}: from {was} to {now}")
    if rule := new.stop.sensitivity:
        lines.append(
            f"It promises {rule.promised:.1%} sensitivity, from {rule.positives:,} positive cases "
            "that set nothing but its threshold."
        )
    if (new.budget, new.stop.level) != (old.budget, old.stop.level):
        sure = new.stop.level and f", and stops once {new.sure_at(new.stop.level).description}"
        lines.append(f"It now has a budget of {new.budget:,.15g}{sure or ''}.")
    if lost := old.schema.compared[len(new.score_rules) :]:
        lines.append(f"Too few rows have {named(lost[0].name)} for it to be compared any longer.")
    if old.profile is None:
        lines.append("Warning: the old policy cannot recognise its training rows; keep them out.")
    lines += [f"Warning: {flag.message}" for flag in size_flags(runs[1][0])]
    flags = calibration_flags(runs[1][0], after)
    way_out = "That remains after recalibrating; if other rows show it too, train anew."
    return lines + [f"Warning: {flag.message} {way_out}" for flag in flags]
