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
KNOWN_STARTS = 0.2  # the share of sequences that start with some results
USUAL_CASES = 1000
MOST_STEPS = 40
HORIZON = 4  # with more rounds left than this, a round is planned as if there were this many
POLICY_ITERATIONS = 3
# A predictor takes its own estimation error for information, so a purchase has to be worth its
# price and this many times that over the root of the cases.
OPTIMISM = 5.0
LARGEST_SHARE = 20.0  # of the loss; a rare surprise after near certainty must not sway the fit
TREES = 80  # of a round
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
        """What is left after each option, from what is lost or spent `later` [rows]."""
        # What is unavailable is not paid for, which the listed price cannot know.
        return self.share(later + self.paid - self.listed)


def stop_when_not_worth_it(method: Candidate, cases: Cases, seed: int) -> Candidate:
    """With a rule for one feature at a time. No label is read."""
    schema, random = method.schema, np.random.default_rng(seed)
    # The rule serves the refitted selector too. A purchase that it has never met may look
    # worthless to it, and at the first step that would stop every case.
    methods = [method.out_of_fold().stopping(rounds=None)]
    if methods[0].selector is not method.selector:
        methods.append(replace(methods[0], selector=method.selector))
    markup = 1 + OPTIMISM / np.sqrt(len(np.unique(cases.each_once.ids)))
    if schema.priced:  # a case is repeated under other budgets
        cases = cases[np.resize(np.arange(len(cases)), max(len(cases), SEQUENCES // len(methods)))]
    rule, runs = WorthItsPrice(schema, None, method.intervals), []
    for one in methods:
        runs.append(_roll_out(one, rule, cases, MOST_STEPS, random))
        if schema.columns:  # images have no known results
            some = cases.sample(1 + int(len(cases) * KNOWN_STARTS / (1 - KNOWN_STARTS)), seed)
            given = draw_known(len(some), schema.width, random, share=1)
            runs.append(_roll_out(one, rule, some, MOST_STEPS, random, given))
    runs = [[replace(trials, paid=markup * trials.paid) for trials in steps] for steps in runs]
    return method.stopping(price=replace(rule, saving=_fit_steps(runs)))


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
        reads_results=True,
    )
    repeats, horizon = min(MOST_REPEATS, SEQUENCES // len(cases)), min(count, HORIZON)
    trying = unseen.stopping(rounds=AllAtOnce(schema, horizon))
    sequences = cases[np.tile(np.arange(len(cases)), repeats)]
    rounds = _roll_out(trying, options, sequences, horizon, random)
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
    method: Method,
    options: Options | WorthItsPrice,
    cases: Cases,
    most_steps: int,
    random: np.random.Generator,
    given: np.ndarray | None = None,  # [cases, width]; in rounds it is drawn at random
) -> list[Trials]:
    """For each step that some case gets to. Budgets are drawn at random."""
    schema, rounds = method.schema, method.stop.rounds
    budgets = to_unit_array(draw_budgets(schema, len(cases), random, in_rounds=bool(rounds)))
    steps: list[list[Trials]] = [[] for _ in range(most_steps)]
    for rows in batch_slices(schema, len(cases)):
        values, sequences = cases.values[rows], np.arange(len(cases))[rows]
        known = None if given is None else given[rows]
        if rounds and schema.columns:
            known = draw_known(len(values), schema.width, random, KNOWN_STARTS)
        running = Acquisition(
            schema,
            method.selector,
            method.predictor,
            values,
            budgets[rows],
            cases.ids[rows],
            given=known,
            rounds=rounds,
        )
        for trials in steps:
            queues = options.queues(running.state, running.choices())
            while running.pass_over(queues[0].features[:, 0], values):
                queues = options.queues(running.state, running.choices())
            if not any(queue.lengths.any() for queue in queues):
                break
            for which, queue in enumerate(queues):
                if queue.lengths.any():
                    # Trying a step's only option is also going on with it, which spares a copy.
                    trying = running.fork() if rounds else running
                    trials.append(_try(trying, options, queue, which, values, sequences))
            if rounds and trials is not steps[-1]:
                running.play(_any_option(queues, random), values)
    return [Trials.join(trials) for trials in steps if trials]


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


def _fit_steps(runs: list[list[Trials]]) -> Trees | None:
    """One regression of the saving for all steps of these roll-outs, by policy iteration."""
    if not (runs := [steps for steps in runs if steps]):
        return None
    options = np.concatenate([trials.options for steps in runs for trials in reversed(steps)])
    categorical, trees = np.arange(options.shape[1]) == FEATURE_FIGURE, None
    for _ in range(POLICY_ITERATIONS):
        rows = options, np.concatenate([_savings(steps, trees) for steps in runs])
        trees = Trees.of(boost(rows, None, categorical, 60, num_leaves=12, min_data_in_leaf=40))
    return trees


def _savings(steps: list[Trials], rule: Trees | None) -> np.ndarray:
    """From the last step back. Every option was followed, so a sequence shows what came after it,
    up to where `rule` would have stopped.
    """
    to_go, savings = np.full(steps[0].sequences.max() + 1, np.nan), []
    for trials in reversed(steps):
        later = to_go[trials.sequences]
        later = np.where(np.isnan(later), trials.loss_after, later)
        savings.append(1 - trials.remainders(later))
        goes_on = rule is None or predicted(rule, trials.options) > 0
        to_go[trials.sequences] = np.where(goes_on, trials.paid + later, trials.loss_before)
    return np.concatenate(savings)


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
        remainders = np.minimum(trials.remainders(later), LARGEST_SHARE)
        per_sequence = len(remainders) / len(np.unique(trials.sequences))
        fitted.append(trees := _regression(trials.options, remainders, repeats * per_sequence))
        if looks_ahead and trials is not rounds[0]:
            price = trials.share(trials.listed)
            expected = price + predicted(trees, trials.options)
            by_cost = np.lexsort((expected, trials.sequences))
            best = by_cost[np.unique(trials.sequences[by_cost], return_index=True)[1]]
            shares = np.where(expected < 1, price + remainders, 1)
            going_on = _regression(trials.before[best], shares[best], repeats)
    return fitted


def _regression(figures: np.ndarray, shares: np.ndarray, rows_per_case: float) -> Trees:
    booster = boost(
        (figures, shares),
        None,
        np.zeros(figures.shape[1], dtype=bool),
        TREES,
        learning_rate=0.12,
        min_data_in_leaf=max(20, int(CASES_PER_LEAF * rows_per_case)),
        max_bin=63,
    )
    return Trees.of(booster)
