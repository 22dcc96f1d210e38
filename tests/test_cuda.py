"""Training on a card. What it gives must run on a CPU as it did there."""

import itertools

import numpy as np
import pytest
import torch

import afa
from afa import graph
from afa.core.method import Method
from afa.models.images.backbone import move_networks
from afa.models.images.pretraining import train_classifier
from afa.models.images.training import Muon
from afa.models.reuse import reusing_embeddings
from afa.models.training import Run
from afa.settings import Settings
from afa.storage.parts import load_part, save_part
from tests.models.test_pretrained import published, stripes
from tests.pictures import schedule, signposts
from tests.test_regression import LEARNING, PRICES, stays

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
CARD = torch.device("cuda")


def settings_for(updates, **backbone):
    short = {"images": schedule(updates, batch_size=32).model_dump()}
    sections = dict.fromkeys(("stage1", "stage2", "refine"), short) | {
        "classifier": short | {"backbone": backbone},
        "rank": {"fast_shap": short["images"]},
        "fixed_list": short | {"max_cases": 200},
        "rivals": short | {"methods": ["gdfs"]},
    }
    return Settings.model_validate(sections)


@pytest.mark.parametrize("name", ["patch_transformer", "cnn", "resnet18", "vit"])
def test_every_image_method_trains_on_the_card_and_runs_alike_on_a_cpu(name, tmp_path):
    dataset, backbone = signposts(), {"name": name}
    if name == "vit":
        dataset = stripes(200)
        backbone |= {"weights": str(published("facebook/dinov2-small")), "first_layers": 3}
    with reusing_embeddings():
        results = graph.run_steps(dataset, settings_for(60, **backbone), Run(device=CARD))
    assert results["classifier"].backbone.device.type == "cuda"
    for method in ("stage2", "fixed_list", "gdfs", "refined"):
        save_part(results[method], tmp_path / method)
        loaded = load_part(tmp_path / method, dataset.schema, Method)
        on_cpu = loaded.run(dataset.test)
        move_networks({method: loaded}, CARD)
        assert loaded.predictor.device.type == "cuda"
        on_card = loaded.run(dataset.test)
        alike = (on_cpu.order == on_card.order).all(axis=1)
        assert alike.mean() > 0.9
        assert np.allclose(on_cpu.probabilities[alike], on_card.probabilities[alike], atol=0.02)
        assert (on_cpu.probabilities[:, -1].argmax(axis=1) == dataset.test.labels).mean() > 0.6


def test_an_interrupted_run_resumes_on_the_card(tmp_path, monkeypatch):
    settings = settings_for(60).classifier
    undisturbed = Run(device=CARD)
    train_classifier(signposts(), settings, undisturbed)
    step, updates = Muon.step, itertools.count(1)

    def failing_step(optimizer):
        if next(updates) == 32:  # in the sixth of ten epochs
            raise KeyboardInterrupt
        assert not any(state["step"].is_cuda for state in optimizer.state.values())
        step(optimizer)

    monkeypatch.setattr(Muon, "step", failing_step)
    with pytest.raises(KeyboardInterrupt):
        train_classifier(signposts(), settings, Run(device=CARD, resume=tmp_path))
    train_classifier(signposts(), settings, resumed := Run(device=CARD, resume=tmp_path))
    assert next(updates) == 32 + 30 + 2 * 30 + 1
    last = undisturbed.histories["predictor"][-1]
    assert resumed.histories["predictor"][-1] == pytest.approx(last, abs=0.01)


def test_a_table_policy_from_the_card_is_as_good_as_one_from_a_cpu():
    new, errors = stays(1000, seed=1), []
    for device in ("cpu", "cuda"):
        params = LEARNING | {"device": device}
        policy = afa.fit(stays(), "days", prices=PRICES, budget=11, params=params, verbose=False)
        errors.append((policy.predict(new)["prediction"] - new["days"]).abs().mean())
    assert errors[1] < 1.1 * errors[0]
