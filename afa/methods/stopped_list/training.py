"""Building the stopped list from the fixed list and the best adaptive method."""

from dataclasses import replace
from typing import Any

import numpy as np

from afa.core.acquisition import acquire
from afa.core.dataset import Cases, Dataset
from afa.core.folds import rotations
from afa.core.method import Method
from afa.core.state import Selector
from afa.methods.calibration import uncalibrated
from afa.methods.cross_fitting import common_held_out, fold_of, stand_in
from afa.methods.finishing import best_candidate, finish
from afa.methods.orders import FixedOrder
from afa.methods.stopped_list.consensus import consensus_order

CONSENSUS_CASES = 1000


def build_stopped_list(
    dataset: Dataset, fixed_list: Method, adaptive: Method, pooled: Method, seed: int
) -> Method:
    """The fixed list's order, going on past its end, with the predictor of `adaptive`.

    So that adapting is not credited with a better order or predictor, it may also take the order
    that `adaptive` follows most, the predictor of `pooled`, or the fixed list as it is.
    """
    models = [adaptive] if pooled is adaptive else [adaptive, pooled]
    sample = dataset.train.sample(CONSENSUS_CASES, seed)
    final = _orders(fixed_list.selector, adaptive, sample)

    # The same once more for each held-out fold, from what has not seen that fold.
    covered = common_held_out([fixed_list, adaptive], dataset).ids
    held = [dataset]
    if len(covered) > len(dataset.validation):
        held = [r for r in rotations(dataset) if r.validation.ids[0] in covered]
    listed, own = fixed_list.on_validation(), adaptive.on_validation()
    by_fold = []
    for rotation in held:
        its_list, its_own = (fold_of(m.selector, rotation.validation.ids[0]) for m in (listed, own))
        sample = rotation.train.sample(CONSENSUS_CASES // len(held), seed)
        by_fold.append(_orders(its_list, replace(own, selector=its_own), sample))
    if dataset.schema.minimises_cost:
        # A near tie can put a dear feature into the refit's usual order, which no fold has judged.
        final = final[0], by_fold[0][1]

    def candidate(model: Method, index: int) -> Method:
        parts = stand_in(
            [orders[index] for orders in by_fold], model.on_validation().predictor, held
        )
        parts = replace(parts, ids=np.intersect1d(parts.ids, model.held_out(dataset).ids))
        return replace(model, selector=final[index], cross_fitted=parts)

    candidates = [candidate(model, index) for model in models for index in range(len(final))]
    fresh = [
        replace(uncalibrated(one), price_rule=None, rounds=None)
        for one in (*candidates, fixed_list)
    ]
    return finish(best_candidate(fresh, dataset, seed, margin=0), dataset, seed)


def _orders(listed: Any, adaptive: Method, cases: Cases) -> tuple[Selector, Selector]:
    """The list followed by the adaptive selector's usual order, and that order alone."""
    schema, selector = adaptive.schema, adaptive.selector
    read = getattr(selector, "reads_probabilities", True)
    trace = acquire(schema, selector, adaptive.predictor if read else None, cases)
    usual = consensus_order(schema, cases, trace)
    if adaptive.rounds:  # what it orders in rounds comes first
        usual = consensus_order(schema, cases, adaptive.run(cases), usual)
    return listed.followed_by(usual), FixedOrder(usual)
