"""Gets the trained methods ready to be compared, and adds the controls."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from afa.core.acquisition import Predictor
from afa.core.dataset import Cases, Dataset
from afa.core.method import Method
from afa.methods.calibration import Calibrated, calibrate
from afa.methods.orders import OraclePolicy, RandomPolicy
from afa.methods.ranking.decision_transformer import DecisionTransformer
from afa.methods.ranking.rankings import Rankings
from afa.methods.stopping import stop_when_not_worth_it
from afa.models.classifier import Classifier
from afa.models.tables.subsets import SubsetFitter
from afa.models.tables.trees import Trees

MAX_CASES = 4000


@dataclass(frozen=True)
class Contenders:
    methods: dict[str, Method]
    all_features: Callable[[Cases], np.ndarray]  # → [cases, classes]
    shared_predictor: Predictor  # pretrained on random masks, so it favours no policy


def finish(method: Method, dataset: Dataset, seed: int, stops: bool = True) -> Method:
    """Calibrate; and where errors have penalties, stop once no purchase is worth its price."""
    if isinstance(method.predictor, Calibrated):
        return method
    held_out = dataset.validation.sample(MAX_CASES, seed)
    method = calibrate(method, held_out)
    if not stops or dataset.schema.penalties is None:
        return method
    # Training cases fill up a small split; a predictor is surer of them than of new ones.
    extra = dataset.train.sample(max(0, MAX_CASES // 4 - len(held_out)), seed)
    return stop_when_not_worth_it(method, Cases.join([held_out, extra]), seed)


def finish_all(dataset: Dataset, trained: dict[str, Method], seed: int) -> dict[str, Method]:
    """The exact tree already decides and stops optimally, and a fixed list never adapts."""
    return {
        name: method
        if name == "exact_tree"
        else finish(method, dataset, seed, name != "fixed_list")
        for name, method in trained.items()
    }


def assemble(
    dataset: Dataset,
    classifier: Classifier,
    rankings: Rankings,
    trained: dict[str, Method],
    seed: int,
) -> Contenders:
    schema, first = dataset.schema, trained["stage1"]
    assert isinstance(first.policy, DecisionTransformer)
    controls = {
        "random": Method(schema, RandomPolicy(seed), classifier.backbone),
        "oracle": Method(schema, OraclePolicy(rankings, first.policy.opening), first.predictor),
    }
    full = classifier.explained
    if isinstance(full, Trees):
        full = SubsetFitter(dataset, seed).fit(np.arange(schema.width), full)
    return Contenders(
        finish_all(dataset, trained | controls, seed),
        lambda cases: full.probabilities(cases.values),
        classifier.backbone,
    )
