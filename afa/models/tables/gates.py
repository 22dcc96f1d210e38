"""Gates: columns that may be useless alone, but say which others matter.

The evidence for a gate is how much the other columns' class means differ from cell to cell, as a
Bayes factor that expects few of them to.
"""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from afa.core.parts import Part

MAX_CASES = 5000
EFFECT_VARIANCE = 0.15  # of a cell's class mean, in a column's variance within classes
SHARE_AFFECTED = 0.1
MOST_VALUES = 16  # up to this many, each value of a gate may be a cell
MOST_CELLS = 24
FEWEST_PER_CELL = 15
THRESHOLDS = 40
RESPONDERS = 32
# In nats: what a column must gain beyond the log of the number that were tried.
CLEAR_EVIDENCE = 6.0


@dataclass(frozen=True)
class Gate(Part, kind="gate"):
    """It cuts the cases into cells."""

    column: int
    edges: np.ndarray  # [cells - 1], rising


def cells_of(gates: list[Gate], scores: np.ndarray) -> tuple[np.ndarray, int]:
    """Each case's cell [cases], and their number, which is the cell of a case that lacks a gate."""
    cells, count = np.zeros(len(scores), dtype=np.int64), 1
    for gate in gates:
        cells += count * gate.edges.searchsorted(scores[:, gate.column])
        count *= len(gate.edges) + 1
    lacking = np.isnan(scores[:, [gate.column for gate in gates]]).any(axis=1)
    return np.where(lacking, count, cells), count


@dataclass(frozen=True)
class Gating:
    gates: list[Gate]  # one or two
    responders: np.ndarray  # the columns whose meaning they change, the most changed first


class GateSearch:
    def __init__(self, scores: np.ndarray, labels: np.ndarray) -> None:
        """`scores` [cases, columns] are on a common scale, with NaN for missing."""
        rows = np.random.default_rng(0).permutation(len(labels))[:MAX_CASES]
        self.scores, self.labels = scores[rows], np.unique(labels[rows], return_inverse=True)[1]
        self.classes = int(self.labels.max()) + 1
        filled = np.nan_to_num(self.scores)
        self.means = _sums(self.labels, filled) / np.bincount(self.labels)[:, None]
        residuals = np.where(np.isnan(self.scores), 0, filled - self.means[self.labels])
        self.residuals = (residuals / (residuals.std(axis=0) + 0.1)).astype(np.float32)
        self.columns = np.arange(scores.shape[1])
        self.clear = CLEAR_EVIDENCE + np.log(len(self.columns))

    def best(self) -> Gating | None:
        if len(self.columns) < 2:
            return None
        options = [self._grown([self._next([])])]
        if len(self.columns) > 2:
            options.append(self._grown([*options[0], self._next(options[0])]))
            options.append(self._grown(self._pair()))
        evidence = [self._evidence(gates) - self.clear * len(gates) for gates in options]
        if max(evidence) <= 0:
            return None
        gates = options[int(np.argmax(evidence))]
        factors = self.log_factors(gates)
        return Gating(gates, np.argsort(-factors)[: min(RESPONDERS, (factors > 0).sum())])

    def hidden_pairs(self, count: int) -> list[tuple[int, int]]:
        """Columns that say clearly more about the class together than either does alone."""
        factors = np.stack([self.log_factors([self._coarse(c)]) for c in self.columns.tolist()])
        sizes = np.bincount(self.labels)[:, None]
        overall = (sizes * self.means).sum(axis=0) / sizes.sum()
        alone = (sizes * np.square(self.means - overall)).sum(axis=0) / 2
        hidden = (factors > 2 * self.clear) & (factors > np.add.outer(alone, alone))
        best = np.argsort(-np.where(hidden, factors, 0), axis=None)[: min(2 * count, hidden.sum())]
        pairs = (sorted(divmod(index, len(factors))) for index in best.tolist())
        return list(dict.fromkeys((first, second) for first, second in pairs))[:count]

    def log_factors(self, gates: list[Gate], columns: np.ndarray | None = None) -> np.ndarray:
        """For each of `columns`, by default all: that its class means depend on the cell."""
        cells, count = cells_of(gates, self.scores)
        residuals = self.residuals if columns is None else self.residuals[:, columns]
        joint = cells * self.classes + self.labels
        size = (count + 1) * self.classes
        counts = np.bincount(joint, minlength=size).reshape(-1, self.classes)[:-1]
        sums = _sums(joint, residuals, size).reshape(count + 1, self.classes, -1)[:-1]
        # A shift that all classes of a cell share says nothing of the class.
        shared = sums.sum(axis=1) / np.maximum(counts.sum(axis=1), 1)[:, None]
        sums -= counts[..., None] * shared[:, None]  # [cells, classes, columns]
        spread = 1 + counts * EFFECT_VARIANCE
        fit = np.tensordot(EFFECT_VARIANCE / spread, np.square(sums), 2)
        free = (1 - 1 / self.classes) * (1 - 1 / count)
        factors = (fit - free * np.log(spread).sum()) / 2
        own = np.isin(self.columns if columns is None else columns, [g.column for g in gates])
        return np.where(own, -np.inf, factors)

    def _evidence(self, gates: list[Gate], columns: np.ndarray | None = None) -> float:
        if np.prod([len(gate.edges) + 1 for gate in gates]) > MOST_CELLS:
            return -np.inf
        factors = self.log_factors(gates, columns) + np.log(SHARE_AFFECTED)
        return float(np.logaddexp(factors, np.log(1 - SHARE_AFFECTED)).sum())

    def _thresholds(self, column: int, count: int) -> np.ndarray:
        """At most `count - 1` cuts into near-equal cells; between all values, if they are few."""
        seen = self.scores[~np.isnan(self.scores[:, column]), column]
        values = np.unique(seen)
        if len(values) > max(count, MOST_VALUES * (count > 2)):
            cuts = np.unique(np.quantile(seen, np.arange(1, count) / count, method="lower"))
            lower = np.unique(values.searchsorted(cuts).clip(max=len(values) - 2))
            return (values[lower] + values[lower + 1]) / 2
        return (values[1:] + values[:-1]) / 2

    def _coarse(self, column: int, cells: int = 3) -> Gate:
        return Gate(int(column), self._thresholds(column, cells))

    def _next(self, gates: list[Gate]) -> Gate:
        others = np.setdiff1d(self.columns, [gate.column for gate in gates])
        among = np.argsort(-self.log_factors(gates))[:RESPONDERS] if gates else None
        tried = (self._coarse(column, 2 if gates else 4) for column in others)
        return max(tried, key=lambda gate: self._evidence([*gates, gate], among))

    def _pair(self) -> list[Gate]:
        """Two gates of which neither shows alone, as when what counts is whether they agree."""
        filled = np.nan_to_num(self.scores)
        signs = np.sign(filled - filled.mean(axis=0)).astype(np.float32)
        signs -= signs.mean(axis=0)
        centred = self.means - self.means.mean(axis=0)
        strength = np.zeros((len(self.columns),) * 2)
        for column in np.argsort(-np.square(centred).sum(axis=0))[: RESPONDERS // 4]:
            support = (self.residuals[:, column] * centred[self.labels, column]).astype(np.float32)
            moved = np.square((signs * support[:, None]).T @ signs) / (support @ support + 1e-9)
            moved[column], moved[:, column] = 0, 0
            strength += moved
        first, second = np.triu_indices(len(strength), 1)
        best = strength[first, second].argmax()
        return [self._coarse(column, 2) for column in (first[best], second[best])]

    def _grown(self, gates: list[Gate]) -> list[Gate]:
        """With each gate's cuts chosen in turn, on the columns that respond most."""
        gates, among = list(gates), np.argsort(-self.log_factors(gates))[:RESPONDERS]
        for index, gate in enumerate(gates):
            others = [*gates[:index], *gates[index + 1 :]]
            gates[index] = self._cut(gate, others, among)
        return gates

    def _cut(self, gate: Gate, others: list[Gate], among: np.ndarray) -> Gate:
        """Add, drop or move one cut at a time, while that raises the evidence."""
        options, seen = self._thresholds(gate.column, THRESHOLDS), self.scores[:, gate.column]
        below = np.sort(seen[~np.isnan(seen)]).searchsorted

        def evidence(edges: tuple[float, ...]) -> float:
            if np.diff(below([-np.inf, *edges, np.inf])).min() < FEWEST_PER_CELL:
                return -np.inf
            return self._evidence([*others, Gate(gate.column, np.array(edges))], among) - len(edges)

        edges = tuple(gate.edges.tolist())
        best = evidence(edges)
        for _ in range(MOST_VALUES):
            fewer = list(combinations(edges, len(edges) - 1)) if edges else []
            near = [
                (kept, options[np.abs(options - e).argsort()[:5]])
                for kept, e in zip(fewer, edges[::-1], strict=True)
            ]
            moves = {
                tuple(sorted({*kept, cut}))
                for kept, cuts in [(edges, options), *near]
                for cut in cuts.tolist()
            }
            scored = {move: evidence(move) for move in sorted({*moves, *fewer} - {()})}
            if not scored or max(scored.values()) <= best + 1e-6:
                break
            edges, best = max(scored.items(), key=lambda item: item[1])
        return Gate(gate.column, np.array(edges, dtype=np.float32))


def _sums(groups: np.ndarray, values: np.ndarray, size: int | None = None) -> np.ndarray:
    """[cases] and [cases, columns] → [groups, columns]."""
    from scipy import sparse

    ones, rows = np.ones(len(groups), values.dtype), np.arange(len(groups) + 1)
    shape = size or int(groups.max()) + 1, len(groups)
    return np.asarray(sparse.csc_array((ones, groups, rows), shape=shape) @ values)
