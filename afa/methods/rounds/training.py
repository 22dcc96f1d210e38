"""Learning what each round is worth, from the last one back to the first.

As for the price rule, the targets are the predictor's own expected losses on held-out cases, which
are far less noisy than labels.
"""

from dataclasses import replace

import numpy as np

from afa.core.budgets import draw_budgets
from afa.core.dataset import Cases
from afa.core.losses import entropy
from afa.core.method import Method
from afa.core.state import STOP
from afa.methods.rounds.options import Options
from afa.methods.rounds.overlap import Overlap
from afa.methods.rounds.planner import LearnedRounds, predicted
from afa.methods.rounds.trials import Trials, try_rounds
from afa.models.tables.trees import Trees, boost

SEQUENCES = 3000
MOST_REPEATS = 8  # of a case, under other budgets and after other rounds
USUAL_CASES = 1000
HORIZON = 4  # with more rounds left than this, a round is planned as if there were this many
LARGEST_SHARE = 20.0  # of the stake; a rare surprise after near certainty must not sway the fit
TREES = 80
CASES_PER_LEAF = 3


def in_rounds(method: Method, cases: Cases, count: int, seed: int) -> Method:
    """`method`, which is finished for one feature at a time, with at most `count` rounds."""
    random, standing_in = np.random.default_rng(seed), replace(method.on_validation(), rounds=None)
    cases = cases.sample(SEQUENCES, seed)
    usual = _usual_purchases(standing_in, cases.sample(USUAL_CASES, seed), random)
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
    trials = try_rounds(standing_in, options, sequences, min(count, HORIZON), random)
    planner = LearnedRounds(count, options, _remainders(trials, repeats, looks_ahead=True))
    if method.schema.minimises_cost and count > 1:
        # Where prices are small beside penalties, what later rounds add is lost in the noise.
        short_sighted = replace(planner, remainders=_remainders(trials, repeats, looks_ahead=False))
        planner = min(
            (planner, short_sighted),
            key=lambda one: _expected_cost(replace(standing_in, rounds=one), cases),
        )
    return replace(method, rounds=planner)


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
