from functools import cache

import pytest

from afa.choosing.selection import FIXED_PANEL
from afa.choosing.settings import EvaluateSettings
from afa.graph import run_steps
from afa.models.training import Run
from afa.steps.select import choose
from tests import toy
from tests.pictures import signposts

SHORT = {"epochs": 1, "max_updates": 3}
# Predictors must learn a little, or no purchase is worth its price.
LONGER = {"epochs": 15, "learning_rate": 0.02}
CLASSIFIER = {"width": 16, "trees": 10, "held_out_cases": 100, "tables": LONGER}
NEURAL_RIVALS = ["gdfs", "dime", "eddi", "aaco", "dqn"]
ALL_RIVALS = {
    "methods": ["exact_tree", "naive_bayes", *NEURAL_RIVALS],
    "width": 32,
    "pretraining": {"max_updates": 30, "learning_rate": 0.02},
    **dict.fromkeys(NEURAL_RIVALS, SHORT),
}


def train_tiny(dataset):
    overrides = toy.TINY | {"rivals": ALL_RIVALS, "stage2": toy.TINY["stage2"] | {"ablation": True}}
    if dataset.schema.modality == "tables":
        overrides |= {"classifier": CLASSIFIER}
    return run_steps(dataset, toy.settings(overrides), Run())


def choose_among_all(dataset):
    """Asking for the panel also derives it, and the two-step list, without a limit on rounds."""
    imposed = FIXED_PANEL if dataset.schema.columns else None
    return choose(dataset, train_tiny(dataset), EvaluateSettings(), 0, imposed=imposed)


DATASETS = {
    "clinic": lambda: toy.clinic(penalties=((0, 900), (2000, 0))),
    "gated": toy.gated,
    "images": lambda: signposts(120),
}


@cache
def choice_on(name):
    dataset = DATASETS[name]()
    return dataset, choose_among_all(dataset)


@pytest.fixture(scope="session", params=DATASETS)
def trained(request):
    """A data set, and every method trained on it."""
    dataset, choice = choice_on(request.param)
    return dataset, choice.candidates
