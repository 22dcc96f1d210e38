"""Building the stopped list from the fixed list and the best adaptive method."""

from dataclasses import replace

from afa.core.acquisition import acquire
from afa.core.dataset import Dataset
from afa.core.method import Method
from afa.methods.calibration import uncalibrated
from afa.methods.finishing import best_candidate, finish
from afa.methods.orders import FixedOrder, ListPerBudget
from afa.methods.stopped_list.consensus import consensus_order

CONSENSUS_CASES = 1000


def build_stopped_list(
    dataset: Dataset, fixed_list: Method, adaptive: Method, pooled: Method, seed: int
) -> Method:
    """The fixed list's order, going on past its end, with the predictor of `adaptive`.

    So that adapting is not credited with a better order or predictor, it may also take the order
    that `adaptive` follows most, the predictor of `pooled`, or the fixed list as it is.
    """
    schema, listed = dataset.schema, fixed_list.selector
    assert isinstance(listed, FixedOrder | ListPerBudget)
    cases = dataset.train.sample(CONSENSUS_CASES, seed)
    usual = consensus_order(
        schema, cases, acquire(schema, adaptive.selector, adaptive.predictor, cases)
    )
    models = [adaptive] if pooled is adaptive else [adaptive, pooled]
    orders = listed.followed_by(usual), FixedOrder(usual)
    candidates = [replace(model, selector=order) for model in models for order in orders]
    fresh = [replace(uncalibrated(one), price_rule=None) for one in (*candidates, fixed_list)]
    return finish(best_candidate(fresh, dataset, seed, margin=0), dataset, seed)
