"""What the rivals promise beyond the contract of every method."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch

from afa.core.dataset import Cases
from afa.core.prerequisites import Requirement
from afa.graph import METHODS, run_step
from afa.models.scaling import NormalScores
from afa.models.training import Run
from afa.policy import Policy
from afa.selectors.rivals.aaco import TorchAaco
from afa.selectors.rivals.dime import TorchDime
from afa.selectors.rivals.dqn import TorchDqn
from afa.selectors.rivals.gdfs import TorchGdfs
from afa.selectors.rivals.learner import Capacity
from afa.selectors.rivals.states import SHORTEST, Shortlist
from afa.stopping.fitting import with_stop_rule
from afa.storage.parts import ARRAYS_FILE, save_part
from benchmarks.cegb import Cegb
from tests import toy
from tests.methods.conftest import ALL_RIVALS, NEURAL_RIVALS

BRIEF = {"max_updates": 160, "learning_rate": 0.01}
LEARNING = {"width": 48, **dict.fromkeys(["pretraining", *NEURAL_RIVALS], BRIEF)}


def train(name, dataset, rivals=ALL_RIVALS):
    return run_step(
        METHODS[name], dataset, {"classifier": None}, toy.settings({"rivals": rivals}), Run()
    )


def wide(count=300):
    """More columns than a shortlist holds; the last one is the label."""
    values = np.random.default_rng(0).normal(size=(count, SHORTEST + 20))
    return toy.split(toy.plain_schema(values.shape[1], 2), values, values[:, -1] > 0)


@pytest.mark.parametrize("name", ["eddi", "aaco", "dqn"])
@pytest.mark.slow
def test_it_learns_that_one_column_says_which_other_matters(name):
    dataset = toy.gated(2500, branches=4, budget=2)
    method = train(name, dataset, LEARNING)
    order, gate = method.run(dataset.test).order, dataset.test.values[:, 0]
    assert (order[:, 0] == 0).all()
    assert (order[:, 1] == gate + 1).mean() > 0.7
    assert toy.curve(method, dataset.test)[-1] > 0.95


@pytest.mark.parametrize("name", ["exact_tree", *NEURAL_RIVALS])
def test_it_learns_from_validation_rows_and_is_judged_without_them(name):
    """One case's label is too little to change which checkpoint is kept."""
    dataset = toy.gated(200, branches=2, budget=2)
    labels = dataset.validation.labels.copy()
    labels[0] = 1 - labels[0]
    variants = dataset, replace(dataset, validation=replace(dataset.validation, labels=labels))
    once = ALL_RIVALS | {section: {"max_updates": 1} for section in ("pretraining", *NEURAL_RIVALS)}
    methods = [train(name, variant, once) for variant in variants]

    def beliefs(method):
        return method.run(dataset.validation).padded(2).probabilities

    assert np.array_equal(*(beliefs(method.out_of_fold()) for method in methods))
    assert not np.array_equal(*map(beliefs, methods))


@pytest.mark.parametrize("pair_class", [TorchGdfs, TorchDime, TorchAaco, TorchDqn])
@pytest.mark.parametrize("dataset", [toy.clinic(100), wide()], ids=["clinic", "wide"])
def test_the_saved_half_agrees_with_torch(pair_class, dataset):
    shortlist, cases = Shortlist.of(dataset, 0), dataset.test
    scaling = NormalScores.fit(dataset.train.values)
    pair = pair_class(shortlist, scaling, Capacity(16, 0.3), dataset.train).requires_grad_(False)
    last = pair.selector.get_parameter("6.weight")
    torch.nn.init.normal_(last, generator=torch.Generator().manual_seed(0))
    encoded, saved = pair.encode(cases), pair.as_method().run(cases)
    trace = encoded.run(pair.scores, torch.arange(len(cases)))
    order = np.append(shortlist.features, -1)[trace.order]
    np.testing.assert_array_equal(saved.order, order)
    inputs = pair.masked(encoded.terms, encoded.masks_at(trace.order, trace.lengths))
    beliefs = pair.classifier(inputs).softmax(dim=1)
    np.testing.assert_allclose(saved.probabilities[:, -1], beliefs, atol=1e-5)


@pytest.mark.parametrize("name", ["dime", "eddi"])
@pytest.mark.slow
def test_a_shortlist_keeps_what_matters_and_what_that_requires(name):
    dataset = wide()
    last = len(dataset.schema.features) - 1
    dropped = np.setdiff1d(np.arange(last), Shortlist.of(dataset, 0).features)
    requirements = [(last, dropped[0]), (dropped[1], dropped[2])]
    rules = tuple(Requirement(f"x{feature}", f"x{first}") for feature, first in requirements)
    dataset = replace(dataset, schema=replace(dataset.schema, requirements=rules))
    assert Shortlist.of(dataset, 0).schema.requirements == rules[:1]
    method = train(name, dataset, LEARNING | {"dime": BRIEF | {"max_updates": 40}})
    assert (method.run(dataset.test).order == [dropped[0], last]).all()


@pytest.mark.parametrize("name", NEURAL_RIVALS)
def test_it_orders_in_rounds(name):
    dataset = toy.gated(150, branches=3, budget=3)
    dataset = replace(dataset, schema=replace(dataset.schema, rounds=2))
    method = with_stop_rule(train(name, dataset), dataset, 0)
    assert method.stop.rounds.count == 2
    assert 0 < method.run(dataset.test).spent.max() <= 3


@pytest.mark.parametrize("name", NEURAL_RIVALS)
def test_a_saved_policy_does_not_grow_with_the_rows(name, tmp_path):
    sizes = []
    for count in (200, 800):
        method = train(name, toy.gated(count))
        save_part(replace(method, cross_fitted=None), tmp_path / str(count))
        sizes.append((tmp_path / str(count) / ARRAYS_FILE).stat().st_size)
    assert sizes[0] == sizes[1]


@pytest.mark.parametrize("trained", ["clinic"], indirect=True)
def test_saved_policies_run_without_torch(trained, tmp_path):
    _, methods = trained
    policies = [Policy(methods[name], name) for name in NEURAL_RIVALS]
    for policy in policies:
        policy.save(tmp_path / policy.name)
    script = """
import sys
sys.modules.update(dict.fromkeys(["torch", "sklearn"]))
import afa
for folder in sys.argv[1:]:
    case = afa.load(folder).start()
    while feature := case.next_feature():
        case.observe({column: "a" if column == "ward" else 0.5 for column in feature.columns})
    print(case.spent)
"""
    command = [sys.executable, "-c", script, *(tmp_path / name for name in NEURAL_RIVALS)]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    values = np.array([[0.5, 0, 0.5, 0.5, 0.5, 0.5, 0.5]], dtype=np.float32)
    spent = [methods[name].run(Cases.unlabelled(values)).spent[0, -1] for name in NEURAL_RIVALS]
    assert max(spent) > 0
    assert [float(line) for line in printed.split()] == pytest.approx(spent)


def test_cegb_is_charged_for_all_that_it_reads():
    draws = np.random.default_rng(0).normal(size=(600, 7))
    dataset = toy.split(toy.plain_schema(6, 6), draws[:, 1:], draws[:, :3].sum(axis=1) > 0)
    values = dataset.test.values
    dear, cheap = (Cegb.fit(dataset.schema, dataset.train, t, 8, 10) for t in (0.08, 0.0))
    read = dear.columns_read(values, 10)
    spends = [model.outcomes(dataset.test, 10).spent[:, 0] for model in (dear, cheap)]
    assert (spends[0] == read.sum(axis=1)).all() and 0 < spends[0].mean() < spends[1].mean()
    scrambled = np.where(read, values, -values)
    np.testing.assert_array_equal(dear.booster.predict(scrambled), dear.booster.predict(values))
