"""Learning what each round is worth, from the last one back to the first.

As for the price rule, the targets are the predictor's own expected losses on held-out cases, which
are far less noisy than labels.
"""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from afa.core.acquisition import Acquisition, batch_slices, lacking
from afa.core.dataset import Cases
from afa.core.folds import draw_budgets, draw_known
from afa.core.method import Method
from afa.core.prices import UNITS_PER_MONEY, to_unit_array
from afa.core.state import STOP
from afa.core.tasks import entropy
from afa.models.cross_fitting import Candidate
from afa.models.tables.trees import Trees, boost
from afa.stopping.rounds import (
    AllAtOnce,
    LearnedRounds,
    Lineup,
    Options,
    Overlap,
    predicted,
    sizes_for,
)

SEQUENCES = 3000
MOST_REPEATS = 8  # of a case, under other budgets and after other rounds
USUAL_CASES = 1000
HORIZON = 4  # with more rounds left than this, a round is planned as if there were this many
LARGEST_SHARE = 20.0  # of the stake; a rare surprise after near certainty must not sway the fit
TREES = 80
CASES_PER_LEAF = 3


@dataclass(frozen=True)
class Trials:
    """One round's options, one a row."""

    sequences: np.ndarray  # [rows]
    options: np.ndarray  # [rows, figures]: as `Options.describe` has them
    listed: np.ndarray  # [rows]: the price, if every result can be had
    paid: np.ndarray  # [rows]
    before: np.ndarray  # [rows, figures]: the situation
    after: np.ndarray  # [rows, figures]: the situation once the results are in
    stakes_before: np.ndarray  # [rows]
    stakes_after: np.ndarray  # [rows]

    @staticmethod
    def join(parts: list["Trials"]) -> "Trials":
        return Trials(*map(np.concatenate, zip(*(vars(p).values() for p in parts), strict=True)))


def in_rounds(method: Candidate, cases: Cases, count: int, seed: int) -> Candidate:
    """`method`, which has its stop rule for one feature at a time, with at most `count` rounds."""
    random, unseen = np.random.default_rng(seed), method.out_of_fold().stopping(rounds=None)
    cases = cases.sample(SEQUENCES, seed)
    usual = _usual_purchases(unseen, cases.sample(USUAL_CASES, seed), random)
    is_list = getattr(method.selector, "is_list", False)
    options = Options(
        method.schema,
        usual,
        None if is_list else Overlap.fit(method.schema, cases, usual),
        hasattr(method.selector, "information"),
        float(entropy(np.bincount(cases.labels) / len(cases))),
        method.intervals,
    )
    repeats = min(MOST_REPEATS, SEQUENCES // len(cases))
    sequences = cases[np.tile(np.arange(len(cases)), repeats)]
    trials = try_rounds(unseen, options, sequences, min(count, HORIZON), random)
    planner = LearnedRounds(count, options, _remainders(trials, repeats, looks_ahead=True))
    if method.schema.minimises_cost and count > 1:
        # Where prices are small beside penalties, what later rounds add is lost in the noise.
        short_sighted = replace(planner, remainders=_remainders(trials, repeats, looks_ahead=False))
        planner = min(
            (planner, short_sighted),
            key=lambda one: _expected_cost(unseen.stopping(rounds=one), cases),
        )
    return method.stopping(rounds=planner)


def _remainders(rounds: list[Trials | None], repeats: int, looks_ahead: bool) -> list[Trees | None]:
    """By the rounds left. Without looking ahead, each round is valued as if it were the last."""
    remainders: list[Trees | None] = []
    going_on: Trees | None = None
    for trials in reversed(rounds):
        later = going_on if looks_ahead else None
        remainder, going_on = _learn(trials, later, repeats) if trials else (None, None)
        remainders.append(remainder)
    return remainders


def _expected_cost(method: Method, cases: Cases) -> float:
    """Mean price plus the penalty that the predictor expects."""
    trace = method.run(cases)
    return float((trace.spent[:, -1] + method.expected_penalty(trace.probabilities[:, -1])).mean())


def _usual_purchases(method: Method, cases: Cases, random: np.random.Generator) -> np.ndarray:
    """[features]: the share of cases that ask for each; of two equals, the earlier has more."""
    schema = method.schema
    budgets = None if schema.minimises_cost else draw_budgets(schema, len(cases), random, True)
    asked = method.run(cases, budgets).by_ask.order
    weights = np.broadcast_to(
        1 - 1e-3 * np.arange(asked.shape[1]) / (1 + asked.shape[1]), asked.shape
    )
    counts = np.bincount(asked[asked != STOP], weights[asked != STOP], len(schema.features))
    return counts / len(cases)


def _learn(trials: Trials, going_on: Trees | None, repeats: int) -> tuple[Trees, Trees]:
    """Two shares of the stake: what is lost or spent after an option, and from a situation on.

    `going_on` is the second of these for the round after, if there is one.
    """
    stakes, later = np.maximum(trials.stakes_before, 1e-9), trials.stakes_after
    if going_on:
        later = later * predicted(going_on, trials.after).clip(0, 1)
    # What is unavailable is not paid for, which the listed price cannot know.
    remainders = np.minimum((later + trials.paid - trials.listed) / stakes, LARGEST_SHARE)
    per_sequence = len(stakes) / len(np.unique(trials.sequences))
    trees = _regression(trials.options, remainders, CASES_PER_LEAF * repeats * per_sequence)

    expected = trials.listed / stakes + predicted(trees, trials.options)
    by_cost = np.lexsort((expected, trials.sequences))
    best = by_cost[np.unique(trials.sequences[by_cost], return_index=True)[1]]
    shares = np.where(expected < 1, trials.listed / stakes + remainders, 1)[best]
    return trees, _regression(trials.before[best], shares, CASES_PER_LEAF * repeats)


def _regression(figures: np.ndarray, shares: np.ndarray, rows_per_leaf: float) -> Trees:
    booster = boost(
        (figures, shares),
        None,
        np.zeros(figures.shape[1], dtype=bool),
        TREES,
        learning_rate=0.12,
        min_data_in_leaf=max(20, int(rows_per_leaf)),
        max_bin=63,
    )
    return Trees.of(booster)


def try_rounds(
    method: Method, options: Options, cases: Cases, count: int, random: np.random.Generator
) -> list[Trials | None]:
    """For each of `count` rounds in turn. A sequence goes on from one of its options, at random."""
    schema = method.schema
    budgets = to_unit_array(draw_budgets(schema, len(cases), random, in_rounds=True))
    found: list[list[Trials]] = [[] for _ in range(count)]
    for rows in batch_slices(schema, len(cases)):
        values, sequences = cases.values[rows], np.arange(len(cases))[rows]
        running = Acquisition(
            schema,
            method.selector,
            method.predictor,
            values,
            budgets[rows],
            cases.ids[rows],
            unavailable=lacking(schema, values),
            given=draw_known(len(values), schema.width, random),
            rounds=AllAtOnce(schema, count),
        )
        for of_round in found:
            lineups = options.lineups(running.state, running.choices())
            tried = [(which, one) for which, one in enumerate(lineups) if one.lengths.any()]
            of_round += [_try(running, options, *one, values, sequences) for one in tried]
            if not tried or of_round is found[-1]:
                break
            features = _any_option(lineups, random)
            running.order(features)
            running.receive(features, values)
            running.end_round()
    return [Trials.join(parts) if parts else None for parts in found]


def _try(
    running: Acquisition,
    options: Options,
    which: int,
    lineup: Lineup,
    values: np.ndarray,
    sequences: np.ndarray,
) -> Trials:
    """Each option holds the one before it, so one pass along the line-up tries them all."""
    state, trying = running.state, running.fork()
    sizes, counts = sizes_for(lineup)
    trying.order(lineup.features)
    spent, after, stakes = [], [], []
    for start, end in pairwise([0, *sizes.max(axis=0)]):
        trying.receive(lineup.features[:, start:end], values)
        spent.append(trying.state.spent - state.spent)
        after.append(options.situation(trying.state))
        stakes.append(options.expected_loss(trying.state))
    rows = np.nonzero(counts)[0]
    return Trials(
        sequences[rows],
        options.describe(state, lineup, which),
        lineup.prices[rows, sizes[counts]] / UNITS_PER_MONEY,
        np.stack(spent, axis=1)[counts] / UNITS_PER_MONEY,
        options.situation(state)[rows],
        np.stack(after, axis=1)[counts],
        options.expected_loss(state)[rows],
        np.stack(stakes, axis=1)[counts],
    )


def _any_option(lineups: list[Lineup], random: np.random.Generator) -> np.ndarray:
    """Features [cases, most]. Small rounds are likelier, as it is they that others follow."""
    count = len(lineups[0].lengths)
    picked = random.integers(len(lineups), size=count)
    features = np.full((count, max(one.features.shape[1] for one in lineups)), STOP)
    for which, lineup in enumerate(lineups):
        sizes = np.rint((lineup.lengths + 0.5) ** random.random(count)).clip(1).astype(np.int64)
        own = lineup.cut(np.minimum(sizes, lineup.lengths)).features
        features[picked == which, : own.shape[1]] = own[picked == which]
    return features[:, : max(1, (features != STOP).sum(axis=1).max())]
