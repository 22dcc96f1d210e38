"""The optional methods, by name."""

from collections.abc import Callable

import torch

from afa.core.dataset import Dataset
from afa.core.errors import InputError
from afa.core.method import Method
from afa.methods.rivals.dime import train_dime
from afa.methods.rivals.gdfs import train_gdfs
from afa.methods.rivals.settings import RivalSettings
from afa.models.classifier import Classifier
from afa.models.training import Run

# A trainer returns None where its method does not apply.
Trainer = Callable[[Dataset, Classifier, RivalSettings, Run], Method | None]


def _exact_tree(
    dataset: Dataset, _: Classifier, settings: RivalSettings, run: Run
) -> Method | None:
    from afa.budgeted import TooLargeError
    from afa.budgeted.trees.exact_tree import train_exact_tree

    try:
        return train_exact_tree(dataset, settings.exact_tree)
    except TooLargeError:
        return None


RIVALS: dict[str, Trainer] = {
    "exact_tree": _exact_tree,
    "gdfs": train_gdfs,
    "dime": train_dime,
}


def train_rivals(
    dataset: Dataset, classifier: Classifier, settings: RivalSettings, run: Run
) -> dict[str, Method]:
    if unknown := [name for name in settings.methods if name not in RIVALS]:
        raise InputError(f"rivals.methods: {unknown[0]!r} is not one of {', '.join(RIVALS)}")
    methods = {}
    for name in () if dataset.schema.image else settings.methods:
        torch.manual_seed(run.seed)
        if method := RIVALS[name](dataset, classifier, settings, run):
            methods[name] = method
    return methods
