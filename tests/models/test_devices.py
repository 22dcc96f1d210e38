"""What a GPU needs, as far as a CPU can show it. `tests/test_cuda.py` has the rest."""

import numpy as np
import pytest
import torch

from afa import graph
from afa.core.acquisition import acquire
from afa.core.errors import InputError, naming_lack_of_memory
from afa.core.layouts import ImageLayout
from afa.models import training
from afa.models.images import pretraining, tuning
from afa.models.images.masked_images import PatchBag, SmallCnn
from afa.models.settings import BackboneSettings
from afa.models.training import Run, choose_device
from afa.selectors.lists import FixedOrder
from tests import toy
from tests.pictures import network, schema_of, signposts


def test_auto_takes_the_card_for_images_alone(monkeypatch):
    monkeypatch.setattr(training, "_cuda_problem", lambda: None)
    table, images = toy.plain_schema(3, 2), signposts(10).schema
    assert choose_device("auto", table).type == "cpu"
    assert choose_device("auto", images).type == choose_device("cuda", table).type == "cuda"


@pytest.mark.parametrize(("enlarge", "side"), [(1, 32), (4, 32)])
def test_a_new_resnet_keeps_a_small_images_size_in_its_stem(enlarge, side):
    schema = schema_of(ImageLayout(32, 32, 3, 4), budget=3)
    with torch.device("meta"):
        settings = BackboneSettings(name="resnet18", enlarge=enlarge)
        trunk = tuning.build_resnet(schema, settings).trunk
        assert trunk.maxpool(trunk.conv1(torch.empty(1, 3, *[32 * enlarge] * 2))).shape[2] == side


def test_no_pass_is_larger_than_the_batch_and_window_allow(monkeypatch):
    passes = {PatchBag: [], SmallCnn: []}
    for kind, found in passes.items():

        def counting(self, values, masks, found=found, embed=kind.embed_masks):
            found.append(masks.shape[:2])
            return embed(self, values, masks)

        monkeypatch.setattr(kind, "embed_masks", counting)
    short = {"epochs": 1, "max_updates": 2, "batch_size": 8}
    settings = toy.settings(
        {
            "classifier": {"backbone": {"name": "cnn"}, "images": short},
            "rank": {"fast_shap": short},
            "stage1": {"window": 2, "images": short},
        }
    )
    dataset, (*earlier, stage1) = signposts(200), graph.needed_for(["stage1"])
    results = graph.run_steps(dataset, settings, Run(), earlier)
    assert max(cases for cases, _ in passes[PatchBag]) == 8
    passes[SmallCnn].clear()
    graph.run_step(stage1, dataset, results, settings, Run())
    assert max(masks for _, masks in passes[SmallCnn]) == 2


def test_a_rollout_hands_torch_each_bought_patch_once(monkeypatch):
    dataset, sent, as_tensor = signposts(50), [], torch.as_tensor
    cnn = network("cnn", dataset.schema)

    def counting(array, **options):
        sent.append(array.size * (array.dtype == np.float32))
        return as_tensor(array, **options)

    monkeypatch.setattr(torch, "as_tensor", counting)
    trace = acquire(dataset.schema, FixedOrder([3, 9]), cnn, dataset.test)
    assert sum(sent) == trace.order.size * cnn.layout.patch_size
    values = torch.tensor(dataset.test.values).float()
    whole = cnn.head(cnn.embed_prefixes(values, torch.tensor(trace.order))).softmax(dim=-1)
    assert np.allclose(trace.probabilities, whole.detach(), atol=1e-5)


def test_effort_lengthens_image_schedules_and_deepens_on_large_data(monkeypatch):
    def trained(dataset, effort):
        settings, run = toy.settings(toy.TINY | {"effort": effort}), Run()
        classifier = graph.run_step(graph.CLASSIFIER, dataset, {}, settings, run)
        return classifier.backbone.config.get("layers"), len(next(iter(run.histories.values())))

    assert trained(toy.gated(), 4) == (None, 2)
    assert trained(signposts(50), 4) == (2, 8)
    monkeypatch.setattr(pretraining, "MANY_EXAMPLES", 10)
    assert trained(signposts(50), 4) == (4, 8)


def test_running_out_of_memory_names_the_way_out():
    with (
        pytest.raises(InputError, match=r"rank.*memory.*batch_size"),
        naming_lack_of_memory("rank"),
    ):
        torch.empty(2**60, dtype=torch.uint8)
    with pytest.raises(InputError, match=r"GPU.*cpu"), naming_lack_of_memory("rank"):
        raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")
    with pytest.raises(RuntimeError), naming_lack_of_memory("rank"):
        torch.ones(2) @ torch.ones(3)
