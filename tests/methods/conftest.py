import pytest

from afa.all_settings import Settings
from afa.core.overrides import with_overrides
from afa.evaluation.comparison import assemble
from afa.models.training import Run
from afa.workflow import train_methods
from tests import toy

SHORT = {"epochs": 1, "max_updates": 3}
# Predictors must learn a little, or no purchase is worth its price.
LONGER = {"epochs": 15, "learning_rate": 0.02}
CLASSIFIER = {"width": 16, "trees": 10, "tables": LONGER}
ALL_RIVALS = {
    "methods": ["exact_tree", "gdfs", "dime"],
    "width": 32,
    "pretraining": LONGER,
    "gdfs": SHORT,
    "dime": SHORT,
}


def settings(overrides):
    return with_overrides(Settings, Settings().model_dump(), overrides, "test")


def train_tiny(dataset):
    return train_methods(
        dataset, settings(toy.TINY | {"rivals": ALL_RIVALS, "classifier": CLASSIFIER}), Run()
    )


@pytest.fixture(scope="session", params=["clinic", "gated"])
def trained(request):
    """A data set, and every method trained on it."""
    dataset = (
        toy.gated() if request.param == "gated" else toy.clinic(penalties=((0, 900), (2000, 0)))
    )
    result = train_tiny(dataset)
    return dataset, assemble(dataset, result.classifier, result.rankings, result.methods, 0).methods
