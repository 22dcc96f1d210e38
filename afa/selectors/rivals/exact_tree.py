"""The optimal tree as a method, where the label is classes and its search fits the limit."""

from afa.budgeted.search import TooLargeError
from afa.budgeted.trees.training import train_exact_tree
from afa.core.dataset import Dataset
from afa.models.cross_fitting import Candidate
from afa.selectors.settings import RivalSettings


def train(dataset: Dataset, settings: RivalSettings, _: object) -> Candidate | None:
    if dataset.schema.task.name == "regression":
        return None
    try:
        return train_exact_tree(dataset, settings.exact_tree)
    except TooLargeError:
        return None
