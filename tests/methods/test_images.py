import itertools
import math
from dataclasses import replace

import numpy as np
import pytest
import torch

from afa.core.layouts import ImageLayout
from afa.models.classifier import Classifier
from afa.models.images import pretraining
from afa.models.images.fast_shap import fast_shap, worth
from afa.models.images.pretraining import train_classifier
from afa.models.images.training import Muon, ShiftingFeeder, ViewedCases, orthogonalise
from afa.models.settings import BackboneSettings, ClassifierSettings
from afa.models.training import Feeder, Run
from afa.selectors.information_gain.patches import refine
from afa.selectors.patch_list import train_fixed_list
from afa.selectors.rankings import Rankings
from afa.selectors.rivals.gdfs import train_on_images
from afa.selectors.settings import FixedListSettings, RefineSettings, RivalSettings
from afa.steps.sequences import first_stage_sequences
from afa.steps.settings import SequenceSettings
from afa.steps.stage1 import feeder_for
from tests.pictures import dataset_of, network, schedule, signposts

pytestmark = pytest.mark.slow

SIGNPOSTS = signposts()


def seeded():
    """So that what is learned does not depend on which tests ran before."""
    run = Run()
    run.reseed()
    return run


def classifier_settings(updates, **backbone):
    return ClassifierSettings(
        images=schedule(updates), backbone=BackboneSettings(width=32, layers=1, **backbone)
    )


@pytest.fixture(scope="module")
def classifier():
    return train_classifier(SIGNPOSTS, classifier_settings(200), seeded())


@pytest.fixture(scope="module")
def fixed_list(classifier):
    settings = FixedListSettings(images=schedule(20))
    return train_fixed_list(SIGNPOSTS, classifier, settings, seeded())


def final_accuracy(method):
    beliefs = method.run(SIGNPOSTS.test).probabilities[:, -1]
    return (beliefs.argmax(axis=1) == SIGNPOSTS.test.labels).mean()


@torch.no_grad()
def exact_shapley(surrogate, cases):
    patches = surrogate.layout.patches
    codes = np.arange(2**patches)
    masks = (codes[:, None] >> np.arange(patches) & 1).astype(bool)
    values, labels = torch.tensor(cases.values).float(), torch.tensor(cases.labels)
    embeddings = surrogate.embed_masks(values, torch.tensor(masks).expand(len(cases), -1, -1))
    worths = worth(surrogate, embeddings, labels).numpy()
    weights = np.array([1 / (patches * math.comb(patches - 1, size)) for size in range(patches)])
    columns = []
    for patch in range(patches):
        without = codes[~masks[:, patch]]
        gains = worths[:, without + 2**patch] - worths[:, without]
        columns.append(gains @ weights[masks[without].sum(axis=1)])
    return np.stack(columns, axis=1)


def test_fast_shap_comes_close_to_exact_shapley_values(classifier):
    cases = SIGNPOSTS.test[:12]
    estimated = fast_shap(SIGNPOSTS, classifier, schedule(400), seeded())(cases)
    exact = exact_shapley(classifier.explained, cases)
    assert estimated.sum(axis=1) == pytest.approx(exact.sum(axis=1), abs=1e-3)
    even_shares = exact.mean(axis=1, keepdims=True)
    assert ((estimated - exact) ** 2).sum() < 0.1 * ((even_shares - exact) ** 2).sum()


def test_every_patch_is_read_by_the_better_network(classifier, monkeypatch):
    assert classifier.complete is not classifier.backbone  # which has only met two patches
    monkeypatch.setattr(pretraining, "SHORTER", 200)  # one update for the network of whole images
    dataset = replace(SIGNPOSTS, schema=replace(SIGNPOSTS.schema, budget=12))
    hard = train_classifier(dataset, classifier_settings(200), seeded())
    decisions = hard.complete.probabilities(dataset.test.values).argmax(axis=1)
    assert hard.complete is hard.backbone and (decisions == dataset.test.labels).mean() > 0.8


def test_the_fixed_list_holds_telling_patches(fixed_list):
    first, second = fixed_list.selector.order
    assert first == 0
    assert second in (8, 9, 10, 11)


def test_the_fixed_list_is_chosen_on_images_as_they_are():
    layout, labels = ImageLayout(3, 4, 1, 1, views=2), np.arange(100) % 2
    for column in (0, 3):
        images = np.zeros((100, 3, 4))
        images[:, 1, column] = 255 * labels
        dataset = dataset_of(layout, images, labels, budget=1)
        models = train_classifier(dataset, classifier_settings(20), seeded())
        settings = FixedListSettings(images=schedule(1))
        assert train_fixed_list(dataset, models, settings, seeded()).selector.order == [4 + column]


@pytest.mark.parametrize("name", ["refined", "gdfs"])
def test_a_policy_learns_to_follow_the_signpost(name, classifier, fixed_list):
    if name == "gdfs":
        method = train_on_images(
            SIGNPOSTS, classifier, RivalSettings(images=schedule(300)), seeded()
        )
    else:
        settings = RefineSettings(images=schedule(700))
        method = refine(SIGNPOSTS, classifier, fixed_list, settings, seeded())
    pointed_at = 8 + SIGNPOSTS.test.values[:, 0] // 70  # a list is right for one gate in four
    assert (method.run(SIGNPOSTS.test).order[:, 1] == pointed_at).mean() > 0.7
    assert final_accuracy(method) > final_accuracy(fixed_list) + 0.05


def test_the_list_and_the_adaptive_methods_train_alike():
    assert FixedListSettings().images == RefineSettings().images == RivalSettings().images


@pytest.mark.parametrize("name", ["patch_transformer", "cnn"])
def test_a_policys_predictor_learns_from_steps_drawn_as_the_lists_are(name):
    backbone, order = network(name, SIGNPOSTS.schema), torch.arange(6).expand(4000, -1)
    seeded()
    steps, learned = backbone.rollout_steps(order, few=3)
    own, listed = (part.flatten() for part in (steps[:, learned], backbone.training_steps(order)))
    assert len(own) == len(listed)
    assert torch.allclose(own.bincount() / len(own), listed.bincount() / len(own), atol=0.02)
    assert steps[:, 0].float().mean() < own.float().mean() - 1


def test_images_are_left_as_they_are_once_training_ends():
    images = np.random.default_rng(0).integers(256, size=(50, 4, 4))
    dataset = dataset_of(ImageLayout(4, 4, 1, 1, views=8), images, np.arange(50) % 2, budget=1)
    originals, run = {bytes(row) for row in dataset.train.values}, seeded()

    def unmoved_share(pace):
        run.pace = pace
        values, _ = next(ViewedCases(dataset.schema, dataset.train, run).batches(240))
        return np.mean([bytes(row) in originals for row in values.byte().numpy()])

    assert unmoved_share(1) <= 1 / 8
    assert unmoved_share(0) == 1


@pytest.mark.parametrize(("patch", "unmoved"), [(2, 1), (4, 1 / 9)])
def test_only_large_patches_are_shifted_to_the_end(patch, unmoved):
    slopes = np.random.default_rng(0).uniform(2, 7, (500, 2, 1, 1))
    images = (slopes * np.indices((16, 16))).sum(axis=1)
    dataset = dataset_of(ImageLayout(16, 16, 1, patch), images, np.arange(500) % 2, budget=1)
    feeder = ShiftingFeeder(dataset.schema, dataset.train, run := seeded())
    rows = torch.arange(len(feeder))
    for pace, share in ((1, 1 / 9), (0, unmoved)):
        run.pace = pace
        same = (feeder.values(rows) == feeder.as_stored(rows)).all(dim=1)
        assert same.float().mean() == pytest.approx(share, abs=0.06)


def test_the_stages_shift_no_image_under_a_frozen_layer():
    stage = torch.nn.ModuleDict({"backbone": network("patch_transformer", SIGNPOSTS.schema)})
    assert isinstance(feeder_for(stage, SIGNPOSTS.train, Run()), ShiftingFeeder)
    stage.backbone.pixels.requires_grad_(False)
    assert not isinstance(feeder_for(stage, SIGNPOSTS.train, Run()), ShiftingFeeder)


def test_an_interrupted_run_resumes_to_the_same_weights(tmp_path, monkeypatch):
    settings = classifier_settings(20).model_copy(update={"images": schedule(30, epochs=3)})
    undisturbed = train_classifier(SIGNPOSTS, settings, seeded())
    step, updates = Muon.step, itertools.count(1)

    def failing_step(optimizer):
        if next(updates) == 34:  # in the surrogate's second epoch
            raise KeyboardInterrupt
        step(optimizer)

    monkeypatch.setattr(Muon, "step", failing_step)
    with pytest.raises(KeyboardInterrupt):
        train_classifier(SIGNPOSTS, settings, Run(resume=tmp_path))
    resumed = train_classifier(SIGNPOSTS, settings, Run(resume=tmp_path))
    assert next(updates) == 34 + 4 + 6 + 1
    for name in ("backbone", "explained", "complete"):
        weights = (getattr(models, name).state_dict() for models in (resumed, undisturbed))
        torch.testing.assert_close(*weights, rtol=0, atol=0)


@pytest.mark.parametrize("name", ["patch_transformer", "cnn"])
def test_training_runs_under_mixed_precision(name, monkeypatch):
    monkeypatch.setattr(Run, "autocast", lambda _: torch.autocast("cpu", torch.bfloat16))
    run, short, dataset = Run(), schedule(1, batch_size=8), signposts(60)
    settings = classifier_settings(1, name=name).model_copy(update={"images": short})
    models = train_classifier(dataset, settings, run)
    fast_shap(dataset, models, short, run)
    fixed = train_fixed_list(dataset, models, FixedListSettings(images=short), run)
    refine(dataset, models, fixed, RefineSettings(images=short), run)
    train_on_images(dataset, models, RivalSettings(images=short), run)
    assert len(run.histories) == 7
    assert all(np.isfinite(list(history[0].values())).all() for history in run.histories.values())


def test_a_ranking_moves_with_its_view():
    layout, random = ImageLayout(6, 6, 3, 2, views=8), np.random.default_rng(0)
    brightness = np.stack([random.permutation(9) for _ in range(10)])
    images = layout.unflatten(np.repeat(25 * brightness, layout.patch_size, axis=1))
    dataset = dataset_of(layout, images, np.arange(10) % 2, budget=4)
    rankings = Rankings(np.arange(10), brightness.astype(np.float32), (-brightness).argsort(axis=1))
    models = Classifier(network("patch_transformer", dataset.schema), None, None)
    steps = first_stage_sequences(
        dataset, models, rankings, SequenceSettings(opening=0), Run()
    ).train
    feeder = Feeder(dataset.schema, dataset.train, torch.device("cpu"))
    seen = feeder.values(torch.tensor(steps.ids), torch.tensor(steps.views)).numpy()
    assert set(steps.views) == set(range(8))
    assert (steps.targets == (-seen[:, :: layout.patch_size]).argsort(axis=1)[:, :4]).all()


@pytest.mark.parametrize("shape", [(32, 96), (96, 32)])
def test_orthogonalising_levels_the_singular_values(shape):
    torch.manual_seed(0)
    singular = torch.linalg.svdvals(orthogonalise(torch.randn(shape) * torch.rand(shape[1])))
    assert singular.min() > 0.6
    assert singular.max() < 1.3
