"""Trying every option of every round on held-out cases."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from afa.core.acquisition import Acquisition, batch_slices, lacking
from afa.core.budgets import draw_budgets
from afa.core.dataset import Cases
from afa.core.known_starts import draw_known
from afa.core.method import Method
from afa.core.prices import UNITS_PER_MONEY, to_unit_array
from afa.core.state import STOP
from afa.methods.rounds.fixed import AllAtOnce
from afa.methods.rounds.lineup import Lineup
from afa.methods.rounds.options import Options, sizes_for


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
        stakes.append(options.stake(trying.state))
    rows = np.nonzero(counts)[0]
    return Trials(
        sequences[rows],
        options.describe(state, lineup, which),
        lineup.prices[rows, sizes[counts]] / UNITS_PER_MONEY,
        np.stack(spent, axis=1)[counts] / UNITS_PER_MONEY,
        options.situation(state)[rows],
        np.stack(after, axis=1)[counts],
        options.stake(state)[rows],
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
