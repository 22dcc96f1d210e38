"""Rank: explain each case, and order its features by the size of their attributions."""

import warnings
from collections.abc import Callable
from types import ModuleType

import numpy as np
import torch
from tqdm import TqdmWarning, tqdm

from afa.core.dataset import Cases, Dataset
from afa.models.classifier import Classifier
from afa.models.tables.objectives import objective_of
from afa.models.tables.own_predictor import OwnPredictor
from afa.models.tables.torch_network import TableBackbone
from afa.models.tables.trees import Trees
from afa.models.training import Run
from afa.selectors.rankings import Rankings
from afa.steps.settings import RankSettings

# Cases → signed attributions to each one's true class, or to its prediction: [cases, features].
Explainer = Callable[[Cases], np.ndarray]

MAX_CASES = {"tables": 4000, "images": 50_000}  # about as many as the default schedules use
CASES_PER_CHUNK = 1024
PERMUTATIONS = 2


def rank(dataset: Dataset, classifier: Classifier, settings: RankSettings, run: Run) -> Rankings:
    """Rank every split. Test cases' rankings serve only `oracle` and the hit rate."""
    schema, own = dataset.schema, isinstance(classifier.explained, OwnPredictor)
    ranker = estimator_shapley if own else RANKERS[getattr(settings, schema.modality)]
    run.reseed()
    explain = ranker(dataset, classifier, settings, run)
    train = dataset.train.sample(settings.max_cases or MAX_CASES[schema.modality], run.seed)
    chunks = [
        cases[start : start + CASES_PER_CHUNK]
        for cases in (train, dataset.validation, dataset.test)
        for start in range(0, len(cases), CASES_PER_CHUNK)
    ]
    parts = [
        Rankings.of(schema, chunk, np.abs(explain(chunk)).astype(np.float32))
        for chunk in tqdm(chunks, "rank", disable=not run.progress, mininterval=2)
    ]
    ids, importance, order = (
        np.concatenate([getattr(part, name) for part in parts])
        for name in ("ids", "importance", "order")
    )
    return Rankings(ids, importance, order, parts[0].names)


def _shap() -> ModuleType:
    # In a notebook, its import warns that it has no widget for progress bars, which we never show.
    with warnings.catch_warnings(action="ignore", category=TqdmWarning):
        import shap
    return shap


def tree_shap(dataset: Dataset, classifier: Classifier, _: RankSettings, run: Run) -> Explainer:
    shap = _shap()
    assert isinstance(classifier.explained, Trees)
    schema = dataset.schema
    # Only a case's own class is explained, so the other classes' trees are left out of its work.
    boosters = classifier.explained.by_class()
    explainers = [shap.TreeExplainer(booster) for booster in boosters]

    def explain(cases: Cases) -> np.ndarray:
        attributions = np.empty(cases.values.shape)
        outputs = cases.labels % len(explainers)  # two classes share one
        for output in np.unique(outputs):
            values = cases.values[outputs == output]
            explanation = explainers[output](values, check_additivity=False)
            attributions[outputs == output] = explanation.values
        return schema.by_feature(attributions)

    return explain


def sampling_shap(dataset: Dataset, classifier: Classifier, _: RankSettings, run: Run) -> Explainer:
    """shap's permutation explainer, with the masked predictor as the value of a coalition."""
    shap = _shap()
    backbone = classifier.backbone.trainable()
    assert isinstance(backbone, TableBackbone)
    count, objective = len(dataset.schema.features), objective_of(dataset.schema)
    for_sale = torch.tensor(~dataset.schema.price_list.free)

    @torch.no_grad()
    def explain(cases: Cases) -> np.ndarray:
        # shap is given each case's row number in every feature, and masks it with -1.
        def outputs(coalitions: np.ndarray) -> np.ndarray:
            row = max(0, int(coalitions.max()))  # a call is for one case
            values = torch.tensor(cases.values[row : row + 1])
            terms = backbone.embed_features(values, torch.arange(count)[None])[0]
            masks = (torch.tensor(coalitions >= 0) & for_sale).float()  # [coalitions, features]
            logits = backbone.classify(backbone.embed_start(values) + masks @ terms)
            labels = cases.labels[row].repeat(len(coalitions))
            return objective.explained(logits.double().softmax(dim=1).numpy(), labels)

        masker = shap.maskers.Independent(np.full((1, count), -1.0))
        explainer = shap.PermutationExplainer(outputs, masker, seed=run.seed)
        rows = np.arange(len(cases), dtype=float)[:, None].repeat(count, axis=1)
        evaluations = 2 * count + 1
        explanation = explainer(
            rows, max_evals=PERMUTATIONS * evaluations, batch_size=evaluations, silent=True
        )
        return np.asarray(explanation.values)

    return explain


def estimator_shapley(
    dataset: Dataset, classifier: Classifier, _: RankSettings, run: Run
) -> Explainer:
    """Of a user's estimator, from one random order for each case and its reverse.

    shap's explainers for any model call it once for each case, which takes a forest many minutes.
    """
    model, free = classifier.explained, dataset.schema.price_list.free
    assert isinstance(model, OwnPredictor)
    objective, random = objective_of(dataset.schema), np.random.default_rng(run.seed)

    def explain(cases: Cases) -> np.ndarray:
        rows, attributions = np.arange(len(cases)), np.zeros((len(cases), len(free)))
        orders = random.permuted(np.tile(np.flatnonzero(~free), (len(cases), 1)), axis=1)
        for order in (orders, orders[:, ::-1]):
            mask = np.tile(free, (len(cases), 1))
            before = objective.explained(model.given(cases, mask), cases.labels)
            for features in order.T:
                mask[rows, features] = True
                after = objective.explained(model.given(cases, mask), cases.labels)
                attributions[rows, features] += (after - before) / 2
                before = after
        return attributions

    return explain


def random_order(dataset: Dataset, classifier: Classifier, _: RankSettings, run: Run) -> Explainer:
    generator = np.random.default_rng(run.seed)
    return lambda cases: generator.random((len(cases), len(dataset.schema.features)))


def fast_shap(
    dataset: Dataset, classifier: Classifier, settings: RankSettings, run: Run
) -> Explainer:
    from afa.models.images.fast_shap import fast_shap as train_explainer

    return train_explainer(dataset, classifier, settings.fast_shap, run)


RANKERS = {
    "tree_shap": tree_shap,
    "sampling_shap": sampling_shap,
    "fast_shap": fast_shap,
    "random": random_order,
}
