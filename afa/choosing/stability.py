"""Whether other training rows would have chosen other features. No test case is read.

Refitting a policy fifty times is out of reach. So a simpler model is resampled: forward selection
by least squares, which needs only each resample's sums of products.
"""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from afa.core.dataset import Cases
from afa.core.method import Method
from afa.core.prices import UNITS_PER_MONEY
from afa.core.schema import Schema
from afa.core.state import STOP
from afa.metrics.stability import MoreRows, Stability
from afa.models.tables.subsets import SubsetFitter
from afa.selectors.forward_selection import Order, forward_selection, mask_of

RESAMPLES = BLOCKS = 50  # patients are drawn in random blocks, so that the rows are summed once
MOST_CASES, TRACED_CASES = 20_000, 500
MOST_FEATURES, MOST_TERMS = 40, 300
USUAL = 0.1  # of the cases
ALIKE = 0.8  # of what two features explain together, each explains this alone
SEEN, SETTLED = 0.2, 0.8  # of the resamples
SMALL_SHORTFALL = 0.05


@dataclass(frozen=True)
class _Sums:
    """Products of the terms and the targets with each other, over some patients."""

    schema: Schema
    products: np.ndarray  # [terms + targets, terms + targets]
    terms: dict[int, list[int]]  # by feature
    targets: int
    patients: int

    def explained(self, order: Order) -> float:
        """The share of the targets' variance."""
        own = sorted({term for feature in order for term in self.terms.get(feature, ())})
        rows, first = self.products[own], -self.targets
        weights = np.linalg.solve(rows[:, own] + np.eye(len(own)), rows[:, first:])
        return float((weights * rows[:, first:]).sum() / self.products[first:, first:].trace())

    def best_list(self, budget: int) -> Order:
        def gains(order: Order, fits: np.ndarray, _: np.ndarray) -> dict[Order, float]:
            """Those that pass the Bayesian information criterion."""
            before = self.explained(order)
            noise = (1 - before) * np.log(self.patients) / self.patients
            found = {f: self.explained((*order, f)) - before for f in self.terms if f in fits}
            return {(f,): gain for f, gain in found.items() if gain > noise * len(self.terms[f])}

        return forward_selection(self.schema, gains, budget=budget)

    def alike(self, order: Order, listed: int, other: int) -> bool:
        """Whether `other` could take the place of `listed`, and adds little beside it."""
        rest = tuple(feature for feature in order if feature != listed)
        one, two, both = (
            self.explained(rest + added) - self.explained(rest)
            for added in ((listed,), (other,), (listed, other))
        )
        return min(one, two) > ALIKE * both


def stability_of(policy: Method, development: Cases) -> Stability | None:
    """None for images, and for a policy that has no usual feature to choose."""
    schema, cases = policy.schema, development.draws[0].sample(MOST_CASES, 0)
    if not schema.columns:
        return None
    order = policy.run(cases.sample(TRACED_CASES, 0), ends_only=True).order
    counts = np.bincount(order[order != STOP], minlength=len(schema.features))
    usual = tuple(np.flatnonzero((counts >= USUAL * len(order)) & ~mask_of(schema, ())).tolist())
    if not usual:
        return None
    data, terms, targets = _design(schema, cases, usual)
    patients = np.unique_inverse(cases.ids if cases.groups is None else cases.groups)[1]
    random, count = np.random.default_rng(0), int(patients.max()) + 1
    block = random.permutation(count)[patients] % BLOCKS
    products = np.stack([data[block == b].T @ data[block == b] for b in np.unique(block)])

    def sums(weights: np.ndarray) -> _Sums:
        return _Sums(schema, np.tensordot(weights, products, 1), terms, targets, count)

    budget, evenly = schema.price_list.total(mask_of(schema, usual)), np.ones(len(products))
    draws = random.multinomial(len(evenly), evenly / len(evenly), RESAMPLES)
    lists, whole = [sums(weights).best_list(budget) for weights in draws], sums(evenly)
    best = whole.best_list(budget)
    pairs = [(a, b) for a in best for b in terms if b not in best and whole.alike(best, a, b)]
    explained = np.array([whole.explained(one) for one in lists])
    shortfall = float(1 - explained.mean() / max(*explained, whole.explained(best), 1e-9))
    same_list = max(Counter(map(frozenset, lists)).values()) / RESAMPLES
    more_rows: MoreRows = "equal_tests" if shortfall < SMALL_SHORTFALL else "better_tests"
    if same_list >= SETTLED:
        more_rows = "same_tests"
    chosen = Counter(dict.fromkeys(usual, 0))
    chosen.update(feature for one in lists for feature in one)
    seen = {f for f in usual if chosen[f] >= SEEN * RESAMPLES}.union(*pairs)
    if 2 * len(seen & set(usual)) < len(usual):
        more_rows = "unknown"  # the policy uses what a linear model cannot see
    names = [feature.name for feature in schema.features]
    return Stability(
        resamples=RESAMPLES,
        cases=len(cases),
        budget=budget / UNITS_PER_MONEY,
        usual=[names[feature] for feature in usual],
        chosen={names[feature]: times / RESAMPLES for feature, times in chosen.most_common()},
        interchangeable=[[names[a], names[b]] for a, b in pairs],
        same_list=same_list,
        shortfall=shortfall,
        more_rows=more_rows,
    )


def _design(
    schema: Schema, cases: Cases, usual: Order
) -> tuple[np.ndarray, dict[int, list[int]], int]:
    """[cases, terms + targets], less what every case has anyway explains; each feature's terms;
    and the number of targets. Of very many features, the usual and the most telling ones are kept.
    """
    blocks = SubsetFitter(schema, cases, seed=0).terms.blocks(cases.values)
    truth = schema.task.truth(cases)
    targets = truth[:, None] if schema.numbers else np.eye(len(schema.classes))[truth]
    everyones = mask_of(schema, ())
    known = [blocks[c] for f in np.flatnonzero(everyones).tolist() for c in schema.slots_of(f)]
    basis, lengths, _ = np.linalg.svd(np.hstack([np.ones((len(cases), 1)), *known]), False)
    basis = basis[:, lengths > 1e-6 * lengths[0]]

    def rest(values: np.ndarray) -> np.ndarray:
        return np.asarray(values - basis @ (basis.T @ values))

    targets = rest(targets)
    told = np.array(
        [np.square(b.T @ targets).sum(1) @ (1 / (1 + b.var(0) * len(b))) for b in blocks]
    )
    for_sale = np.flatnonzero(~everyones).tolist()
    for_sale.sort(key=lambda feature: (feature not in usual, -told[schema.slots_of(feature)].max()))
    places: dict[int, range] = {}  # by column
    terms: dict[int, list[int]] = {}
    width = 0
    for feature in for_sale[:MOST_FEATURES]:
        if width < MOST_TERMS:
            for column in set(schema.slots_of(feature).tolist()) - set(places):
                places[column] = range(width, width := width + blocks[column].shape[1])
            terms[feature] = [term for c in schema.slots_of(feature) for term in places[c]]
    data = np.hstack([rest(np.hstack([blocks[column] for column in places])), targets])
    return data, terms, targets.shape[1]
