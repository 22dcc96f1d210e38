"""A small problem with exact policies, so that evaluation and serving need no training.

`route` says whether `left` or `right` carries the label; `noise` says nothing.
"""

from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
from scipy.special import expit

from afa.choosing.choice import Choice
from afa.choosing.settings import EvaluateSettings
from afa.core.dataset import Cases, Dataset
from afa.core.layouts import Column
from afa.core.parts import Part
from afa.core.prices import Feature
from afa.core.schema import Schema
from afa.graph import METHODS
from afa.models.cross_fitting import Candidate
from afa.policy import method_of
from afa.selectors.lists import FixedOrder
from afa.steps.evaluate import Evaluator
from afa.steps.select import chosen_policy, selection, with_derived
from afa.storage.kinds import KINDS

SIGNAL = 6.0
PRICED = (
    Feature("route", ("route",), 0.1),
    Feature("left", ("left",), 10.0, "blood", 2.1),
    Feature("right", ("right",), 10.0, "blood", 2.1),
    Feature("noise", ("noise", "smoker"), 5.0),
    Feature("age", ("age",), 0.0),
)
COLUMNS = (
    Column("route", "categorical", ("east", "west")),
    Column("left"),
    Column("right"),
    Column("noise"),
    Column("smoker", "yes_no"),
    Column("age"),
)


@dataclass(frozen=True)
class Belief(Part, kind="handmade_belief"):
    strength: float = SIGNAL

    def predict(self, state):
        route, left, right, _, _, age = state.known.T
        east = np.nan_to_num(1 - route, nan=0.5)
        logit = self.strength * (east * np.nan_to_num(left) + (1 - east) * np.nan_to_num(right))
        second = expit(logit + np.nan_to_num(age, nan=50) / 500 - 0.1)
        return np.stack([1 - second, second], axis=1)


@dataclass(frozen=True)
class Router(Part, kind="handmade_router"):
    adaptive: bool

    def score(self, state):
        scores = np.tile(-np.arange(state.mask.shape[1], dtype=float), (len(state.mask), 1))
        if self.adaptive:
            scores[state.known[:, 0] == 1, 2] = -0.5
        return scores


KINDS.update({part.kind: f"{__name__}:{part.__name__}" for part in (Belief, Router)})


def routed(count=600, priced=True, penalties=None, missing=0.0, classes=("well", "ill")):
    features = PRICED if priced else tuple(Feature(c.name, (c.name,)) for c in COLUMNS)
    budget = 27.2 if priced else 4
    schema = Schema("state", classes, features, budget, priced, penalties, COLUMNS)
    random = np.random.default_rng(0)
    values = random.normal(size=(3 * count, 6)).round(3)
    values[:, [0, 4]] = values[:, [0, 4]] > 0
    values[:, 5] = random.integers(20, 80, len(values))
    signal = np.where(values[:, 0] == 0, values[:, 1], values[:, 2])
    labels = (random.logistic(size=len(values)) < SIGNAL * signal).astype(np.int64)
    values[random.random(values.shape) < missing] = np.nan
    cases = Cases(np.arange(len(values)), values.astype(np.float32), labels)
    return Dataset(schema, cases[0::3], cases[1::3], cases[2::3])


def methods(schema):
    in_order = FixedOrder(np.flatnonzero(~schema.price_list.free).tolist())
    return {
        "stage2": Candidate(schema, Router(adaptive=True), Belief()),
        "fixed_list": Candidate(schema, in_order, Belief()),
        "stopped_list": Candidate(schema, in_order, Belief()),
    }


class Complete:
    def probabilities(self, values):
        return Belief().predict(SimpleNamespace(known=values))


def choice_of(dataset, contenders=None, derived=(), **settings):
    """`contenders` are added to the three of `methods`, or take their places."""
    found = methods(dataset.schema) | (contenders or {})
    specs = {name: spec for name, spec in METHODS.items() if name in {*found, *derived}}
    evaluate = EvaluateSettings(draws=200, **settings)
    return with_derived(Choice(dataset, found, Complete(), evaluate, specs=specs))


def saved_of(dataset):
    return method_of(chosen_policy(choice_of(dataset)))


def evaluator_of(choice, classifier=None):
    shared = SimpleNamespace(complete=Complete(), backbone=Belief(-1.0), absence=True)
    return Evaluator(
        choice.dataset,
        selection(choice),
        classifier or shared,
        hit_rate=lambda cases, trace: float(trace.lengths.mean()),
        settings=choice.settings,
    )


def evaluate(dataset, folder, contenders=None, **settings):
    choice = choice_of(dataset, contenders, **settings)
    return evaluator_of(choice).evaluate(folder / "traces.parquet")
