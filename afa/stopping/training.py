"""Learning what going on saves: one feature at a time, or in rounds. A step is a round of one.

Held-out cases are rolled out, and each option that they meet is tried. A regression then learns,
from the last step back, what is still lost or spent after an option. Its targets are the
predictor's own expected losses, which are far less noisy than labels.
"""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from afa.core.acquisition import Acquisition, batch_slices
from afa.core.dataset import Cases
from afa.core.folds import draw_budgets, draw_known
from afa.core.method import Method
from afa.core.prices import UNITS_PER_MONEY, to_unit_array
from afa.core.state import STOP
from afa.core.tasks import entropy
from afa.models.cross_fitting import Candidate
from afa.models.tables.trees import Trees, boost
from afa.stopping.price import FEATURE_FIGURE, WorthItsPrice
from afa.stopping.rounds import (
    AllAtOnce,
    LearnedRounds,
    Options,
    Overlap,
    Queue,
    predicted,
    round_of,
)

SEQUENCES = 3000
MOST_REPEATS = 8  # of a case, under other budgets and after other rounds
USUAL_CASES = 1000
MOST_STEPS = 40
HORIZON = 4  # with more rounds left than this, a round is planned as if there were this many
POLICY_ITERATIONS = 3
LARGEST_SHARE = 20.0  # of the loss; a rare surprise after near certainty must not sway the fit
TREES = 80
CASES_PER_LEAF = 3


@dataclass(frozen=True)
class Trials:
    """The options that were tried at one step, one a row."""

    sequences: np.ndarray  # [rows]
    options: np.ndarray  # [rows, figures]: as `describe` has them
    listed: np.ndarray  # [rows]: the price, if every result can be had
    paid: np.ndarray  # [rows]
    before: np.ndarray  # [rows, figures]: the situation
    after: np.ndarray  # [rows, figures]: the situation once the results are in
    loss_before: np.ndarray  # [rows]: what deciding then is expected to lose
    loss_after: np.ndarray  # [rows]

    @staticmethod
    def join(parts: list["Trials"]) -> "Trials":
        return Trials(*map(np.concatenate, zip(*(vars(p).values() for p in parts), strict=True)))

    def share(self, money: np.ndarray) -> np.ndarray:
        return money / np.maximum(self.loss_before, 1e-9)

    def remainders(self, later: np.ndarray) -> np.ndarray:
        """The targets, from what is lost or spent `later` [rows], once the results are in."""
        # What is unavailable is not paid for, which the listed price cannot know.
        return np.minimum(self.share(later + self.paid - self.listed), LARGEST_SHARE)


def stop_when_not_worth_it(method: Candidate, cases: Cases, seed: int) -> Candidate:
    """With a rule for one feature at a time. No label is read."""
    rule = WorthItsPrice(method.schema, None, method.intervals)
    # The rule serves the refitted selector too. A purchase that it has never met may look
    # worthless to it, and at the first step that would stop every case.
    methods = [method.out_of_fold().stopping(rounds=None)]
    if methods[0].selector is not method.selector:
        methods.append(replace(methods[0], selector=method.selector))
    repeats = int(np.clip(SEQUENCES // (len(cases) * len(methods)), 1, MOST_REPEATS))
    random = np.random.default_rng(seed)
    if steps := _roll_out(methods, rule, cases, repeats, MOST_STEPS, random):
        rule = replace(rule, saving=_fit_steps(steps, repeats))
    return method.stopping(price=rule)


def in_rounds(method: Candidate, cases: Cases, count: int, seed: int) -> Candidate:
    """`method`, which has its stop rule for one feature at a time, with at most `count` rounds."""
    schema, random = method.schema, np.random.default_rng(seed)
    unseen, cases = method.out_of_fold().stopping(rounds=None), cases.sample(SEQUENCES, seed)
    usual = _usual_purchases(unseen, cases.sample(USUAL_CASES, seed), random)
    is_list = getattr(method.selector, "is_list", False)
    options = Options(
        schema,
        usual,
        overlap=None if is_list else Overlap.fit(schema, cases, usual),
        scores_are_rates=hasattr(method.selector, "information"),
        prior_entropy=float(entropy(np.bincount(cases.labels) / len(cases))),
        intervals=method.intervals,
    )
    repeats, horizon = min(MOST_REPEATS, SEQUENCES // len(cases)), min(count, HORIZON)
    trying = unseen.stopping(rounds=AllAtOnce(schema, horizon))
    rounds = _roll_out([trying], options, cases, repeats, horizon, random)
    unreached: list[Trees | None] = [None] * (horizon - len(rounds))

    def planner(looks_ahead: bool) -> LearnedRounds:
        return LearnedRounds(count, options, unreached + _fit_rounds(rounds, repeats, looks_ahead))

    best = planner(looks_ahead=True)
    if schema.minimises_cost and count > 1:
        # Where prices are small beside penalties, what later rounds add is lost in the noise.
        both = best, planner(looks_ahead=False)
        best = min(both, key=lambda one: _expected_cost(unseen.stopping(rounds=one), cases))
    return method.stopping(rounds=best)


def _expected_cost(method: Method, cases: Cases) -> float:
    """Mean price plus the penalty that the predictor expects."""
    trace = method.run(cases)
    return float((trace.spent[:, -1] + method.expected_penalty(trace.probabilities[:, -1])).mean())


def _usual_purchases(method: Method, cases: Cases, random: np.random.Generator) -> np.ndarray:
    """[features]: the share of cases that ask for each; of two equals, the earlier has more."""
    schema = method.schema
    budgets = None if schema.minimises_cost else draw_budgets(schema, len(cases), random, True)
    asked = method.run(cases, budgets).by_ask.order
    rows, steps = np.nonzero(asked != STOP)
    weights = 1 - 1e-3 * steps / (1 + asked.shape[1])
    return np.bincount(asked[rows, steps], weights, len(schema.features)) / len(cases)


def _roll_out(
    methods: list[Method],
    options: Options | WorthItsPrice,
    cases: Cases,
    repeats: int,
    most_steps: int,
    random: np.random.Generator,
) -> list[Trials]:
    """For each step that some case gets to. Budgets and known results are drawn at random."""
    schema, rounds = methods[0].schema, methods[0].stop.rounds
    cases = cases[np.tile(np.arange(len(cases)), repeats)]
    steps: list[list[Trials]] = [[] for _ in range(most_steps)]
    for index, method in enumerate(methods):
        budgets = to_unit_array(draw_budgets(schema, len(cases), random, in_rounds=bool(rounds)))
        for rows in batch_slices(schema, len(cases)):
            values, sequences = cases.values[rows], index * len(cases) + np.arange(len(cases))[rows]
            running = _start(method, cases[rows], budgets[rows], random)
            for trials in steps:
                queues = options.queues(running.state, running.choices())
                if not any(queue.lengths.any() for queue in queues):
                    break
                # Trying a step's only option is also going on with it, which spares a copy.
                trials += [
                    _try(running.fork() if rounds else running, options, q, i, values, sequences)
                    for i, q in enumerate(queues)
                    if q.lengths.any()
                ]
                if rounds and trials is not steps[-1]:
                    running.play(_any_option(queues, random), values)
    return [Trials.join(trials) for trials in steps if trials]


def _start(
    method: Method, cases: Cases, budgets: np.ndarray, random: np.random.Generator
) -> Acquisition:
    schema = method.schema
    running = Acquisition(
        schema,
        method.selector,
        method.predictor,
        cases.values,
        budgets,
        cases.ids,
        given=draw_known(len(cases), schema.width, random) if schema.columns else None,
        rounds=method.stop.rounds,
    )
    if running.skips_unavailable and not schema.prerequisites:
        # Finding this out costs and changes nothing, so it need not use up steps.
        running.state.unavailable |= ~schema.layout.available(cases.values)
    return running


def _try(
    running: Acquisition,
    options: Options | WorthItsPrice,
    queue: Queue,
    which: int,
    values: np.ndarray,
    sequences: np.ndarray,
) -> Trials:
    """Each option holds the one before it, so one pass along the queue tries them all."""
    state, (sizes, valid) = running.state, queue.options()
    rows, described = np.nonzero(valid)[0], options.describe(state, queue, which)

    def measured() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return state.spent, options.situation(state), options.expected_loss(state)

    spent, before, loss_before = (figure[rows] for figure in measured())
    running.order(queue.features)
    results = []
    for start, end in pairwise([0, *sizes.max(axis=0)]):
        running.receive(queue.features[:, start:end], values)
        results.append(measured())
    spent_after, after, loss_after = (np.stack(r, 1)[valid] for r in zip(*results, strict=True))
    return Trials(
        sequences=sequences[rows],
        options=described,
        listed=queue.prices[rows, sizes[valid]] / UNITS_PER_MONEY,
        paid=(spent_after - spent) / UNITS_PER_MONEY,
        before=before,
        after=after,
        loss_before=loss_before,
        loss_after=loss_after,
    )


def _any_option(queues: list[Queue], random: np.random.Generator) -> np.ndarray:
    """Features [cases, most]. Small rounds are likelier, as it is they that others follow."""
    count = len(queues[0].lengths)
    picked = random.integers(len(queues), size=count)
    lengths = np.stack([queue.lengths for queue in queues])
    sizes = np.rint((lengths + 0.5) ** random.random(lengths.shape)).clip(1, lengths)
    return round_of(queues, picked, sizes[picked, np.arange(count)].astype(np.int64)).features


def _fit_steps(steps: list[Trials], repeats: int) -> Trees:
    """One regression of the saving for all steps, by policy iteration.

    Every option was followed, so a sequence's own course shows what came after it.
    """
    pooled, trees = Trials.join(steps[::-1]), None
    for _ in range(POLICY_ITERATIONS):
        to_go, savings = np.full(pooled.sequences.max() + 1, np.nan), []
        for trials in reversed(steps):
            later = to_go[trials.sequences]
            later = np.where(np.isnan(later), trials.loss_after, later)
            savings.append(1 - trials.remainders(later))
            goes_on = trees is None or predicted(trees, trials.options) > 0
            to_go[trials.sequences] = np.where(goes_on, trials.paid + later, trials.loss_before)
        trees = _regression(pooled.options, np.concatenate(savings), repeats, FEATURE_FIGURE)
    assert trees is not None
    return trees


def _fit_rounds(rounds: list[Trials], repeats: int, looks_ahead: bool) -> list[Trees | None]:
    """A regression of the remainder for each round, the last first.

    Few options were followed, so a second regression says what comes after each. Without looking
    ahead, every round is valued as if it were the last.
    """
    fitted: list[Trees | None] = []
    going_on = None  # a situation → the share of its loss that is lost or spent from there on
    for trials in reversed(rounds):
        later = trials.loss_after
        if going_on:
            later = later * predicted(going_on, trials.after).clip(0, 1)
        remainders, price = trials.remainders(later), trials.share(trials.listed)
        per_sequence = len(remainders) / len(np.unique(trials.sequences))
        fitted.append(trees := _regression(trials.options, remainders, repeats * per_sequence))
        if looks_ahead and trials is not rounds[0]:
            expected = price + predicted(trees, trials.options)
            by_cost = np.lexsort((expected, trials.sequences))
            best = by_cost[np.unique(trials.sequences[by_cost], return_index=True)[1]]
            shares = np.where(expected < 1, price + remainders, 1)
            going_on = _regression(trials.before[best], shares[best], repeats)
    return fitted


def _regression(
    figures: np.ndarray, shares: np.ndarray, rows_per_case: float, category: int | None = None
) -> Trees:
    booster = boost(
        (figures, shares),
        None,
        np.arange(figures.shape[1]) == category,
        TREES,
        learning_rate=0.12,
        min_data_in_leaf=max(20, int(CASES_PER_LEAF * rows_per_case)),
        max_bin=63,
    )
    return Trees.of(booster)
