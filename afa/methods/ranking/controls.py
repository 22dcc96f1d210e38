"""The paper's two controls."""

from afa.core.dataset import Dataset
from afa.core.method import Method
from afa.methods.orders import RandomOrder
from afa.methods.ranking.rankings import Oracle, Rankings
from afa.methods.ranking.sequences import Sequences
from afa.models.classifier import Classifier
from afa.models.training import Run


def random_order(dataset: Dataset, classifier: Classifier, _: object, run: Run) -> Method:
    return Method(dataset.schema, RandomOrder(run.seed), classifier.backbone)


def oracle(
    dataset: Dataset, rankings: Rankings, sequences: Sequences, stage1: Method, *_: object
) -> Method:
    return Method(dataset.schema, Oracle(rankings, sequences.opening), stage1.predictor)
