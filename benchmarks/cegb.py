"""The chosen policy beside LightGBM's cost-efficient boosting (CEGB), at equal mean spend.

CEGB (Peter et al., NeurIPS 2017) pays for the features on a case's paths through its trees, and
has no cap on a case. For each of three spends, the validation rows pick its trade-off, leaves and
rounds. It is then refitted on the training and validation rows, as our methods are.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np

from afa.choosing.aims import at_operating_point
from afa.core.dataset import Cases, Dataset
from afa.core.prices import UNITS_PER_MONEY
from afa.core.schema import Schema
from afa.core.tasks import softmax
from afa.metrics.intervals import bootstrap
from afa.metrics.scores import Outcomes
from afa.models.scaling import category_counts
from afa.models.tables.trees import boost
from benchmarks.cells import Cell, print_table, run_parts
from benchmarks.problems import PAPER, PROBLEMS

COMPARED = (*PAPER, "magic", "support2")
SHARES_OF_BUDGET = (0.25, 0.5, 1.0)
# In gain per case, for a feature of the mean price.
TRADE_OFFS = np.geomspace(0.3, 0.0003, 13)
LEAVES = (4, 15)
ROUNDS = (10, 25, 60, 150)
LEARNING_RATE = 0.1


@dataclass(frozen=True)
class Cegb:
    schema: Schema
    booster: lightgbm.Booster

    @staticmethod
    def fit(schema: Schema, cases: Cases, trade_off: float, leaves: int, rounds: int) -> "Cegb":
        prices = schema.price_list
        # It knows neither panels nor shared fees: a panel's columns split its price.
        each = (prices.prices + prices.fees) / np.bincount(schema.owners)
        booster = boost(
            (cases.values, cases.labels),
            len(schema.classes),
            category_counts(schema) > 0,
            rounds,
            num_leaves=leaves,
            learning_rate=LEARNING_RATE,
            max_bin=63,
            cegb_tradeoff=trade_off,
            cegb_penalty_feature_lazy=(each / each.mean())[schema.owners].tolist(),
        )
        return Cegb(schema, booster)

    def outcomes(self, cases: Cases, rounds: int) -> Outcomes:
        """It pays as a policy does: once for a panel or a fee, and nothing for an empty cell."""
        schema = self.schema
        asked = self.columns_read(cases.values, rounds)[:, schema.slots].any(axis=2)
        spent = schema.price_list.totals(asked & schema.layout.available(cases.values))
        raw = np.asarray(self.booster.predict(cases.values, num_iteration=rounds, raw_score=True))
        beliefs = softmax(np.column_stack([0 * raw, raw]) if raw.ndim == 1 else raw)
        return Outcomes.of(schema, cases.labels, spent[:, None] / UNITS_PER_MONEY, beliefs[:, None])

    def columns_read(self, values: np.ndarray, rounds: int) -> np.ndarray:  # [cases, columns]
        leaves = np.asarray(self.booster.predict(values, num_iteration=rounds, pred_leaf=True))
        trees = self.booster.dump_model(rounds)["tree_info"]
        read = np.zeros(values.shape, dtype=bool)
        for tree, reached in zip(trees, leaves.reshape(len(values), -1).T, strict=True):
            on_path = np.zeros((tree["num_leaves"], values.shape[1]), dtype=bool)
            for leaf, columns in _paths(tree["tree_structure"], []):
                on_path[leaf, columns] = True
            read |= on_path[reached]
        return read


def _paths(node: dict[str, Any], above: list[int]) -> Iterator[tuple[int, list[int]]]:
    """Each leaf, with the columns on the way to it."""
    if "split_feature" not in node:
        yield node.get("leaf_index", 0), above
        return
    for side in ("left_child", "right_child"):
        yield from _paths(node[side], [*above, node["split_feature"]])


def tuned(dataset: Dataset) -> list[Outcomes]:
    """On the test cases, for each of `SHARES_OF_BUDGET`."""
    schema, settings, figures = dataset.schema, [], []
    for trade_off, leaves in product(TRADE_OFFS, LEAVES):
        model = Cegb.fit(schema, dataset.train, trade_off, leaves, max(ROUNDS))
        for rounds in ROUNDS:
            seen = model.outcomes(dataset.validation, rounds)
            settings.append((trade_off, leaves, rounds))
            figures.append((seen.spent.mean(), seen.scores()[0]))
    spent, scores = np.transpose(figures)
    found = []
    for share in SHARES_OF_BUDGET:
        within = spent <= max(share * schema.budget, spent.min())
        best = settings[np.where(within, scores, -np.inf).argmax()]
        found.append(Cegb.fit(schema, dataset.development, *best).outcomes(dataset.test, best[-1]))
    return found


def _beside_ours(cell: Cell) -> np.ndarray:
    """CEGB's spend and share in the score, then ours: [spends, 4, test cases]."""
    choice, compared = cell.choice, []
    frontier = choice.frontier(choice.chosen)
    for theirs in tuned(cell.dataset):
        ours = np.zeros((2, len(theirs.labels)))
        for limits, share in frontier.best_for(theirs.spent.mean()).items():
            method = choice.limited(choice.chosen, limits)
            measured = at_operating_point(method, cell.dataset.test, choice.aim.name)
            ours += share * np.array([measured.spent, measured.quality])
        compared.append([theirs.spent[:, 0], theirs.shares()[:, 0], *ours])
    return np.array(compared)


def rows_of(name: str, cells: list[Cell]) -> list[list[str]]:
    ids, rows = np.concatenate([cell.dataset.test.ids for cell in cells]), []
    for their_spend, theirs, our_spend, ours in np.concatenate([*map(_beside_ours, cells)], axis=2):
        gap = bootstrap(ours - theirs, groups=ids)  # a row that several seeds test is drawn as one
        rows.append(
            [
                name,
                f"{theirs.mean():.4f} for {their_spend.mean():.1f}",
                f"{ours.mean():.4f} for {our_spend.mean():.1f}",
                f"{gap.value:+.4f} ({gap.low:+.4f} to {gap.high:+.4f})",
            ]
        )
    return rows


def _part(name: str) -> Callable[[Path, list[int]], None]:
    def part(work: Path, seeds: list[int]) -> None:
        rows = rows_of(name, PROBLEMS[name].cells(work, seeds))
        header = ["Problem", "CEGB", "Chosen policy", "Ours less CEGB"]
        print_table("Test score for the mean spend", header, rows)

    part.__name__ = name
    return part


if __name__ == "__main__":
    run_parts(__doc__, [_part(name) for name in COMPARED])
