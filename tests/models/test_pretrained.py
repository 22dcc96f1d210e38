"""With real weights from the model hub."""

import json
import shutil

import numpy as np
import pytest
import torch

from afa.core.errors import InputError
from afa.core.layouts import ImageLayout
from afa.core.method import Method
from afa.models.images import tuning
from afa.models.images.pretraining import build_backbone, train_classifier
from afa.models.images.training import Muon
from afa.models.images.tuning import CONFIG_FILES, read_encoder
from afa.models.images.vision_transformer import Encoder
from afa.models.settings import BackboneSettings, ClassifierSettings
from afa.models.training import Run, train
from afa.reading.presets.download import DownloadError, model_folder
from afa.selectors.lists import FixedOrder
from afa.storage.parts import load_part, save_part
from tests.pictures import dataset_of, schedule

# Every 128th value of the class token and the mean token, from the transformers library's model.
PUBLISHED = [-0.5070, 4.3972, -1.3472, -0.0120, 2.7002, -1.9314]


def published(name, beside=CONFIG_FILES):
    try:
        return model_folder(name, beside)
    except DownloadError as error:
        pytest.skip(str(error))


@pytest.fixture(scope="module")
def dino():
    return published(tuning.DEFAULT_WEIGHTS)


def stripes(count=100):
    """Upright or lying, at any spacing and phase, so that no single pixel tells."""
    random, labels = np.random.default_rng(0), np.arange(count) % 2
    spacing, phase = random.uniform((0.6, 0), (1.5, 6.3), (count, 2)).T[..., None, None]
    waves = 128 + 80 * np.sin(spacing * np.indices((32, 32))[labels] + phase)
    images = (waves + random.normal(0, 15, waves.shape)).clip(0, 255)
    return dataset_of(ImageLayout(32, 32, 1, 16), images, labels, budget=2)


@torch.no_grad()
def embed_whole(folder, layout, image, layers=0):
    sizes, state = read_encoder(folder, layout, layers)
    encoder = Encoder(sizes, layout.patch_size, layout.patches)
    encoder.load_state_dict(state)
    pixels = torch.tensor(layout.flatten(image)).float().view(1, layout.patches, -1)
    tokens = encoder.tokens(pixels, torch.arange(layout.patches))
    return encoder(tokens, torch.ones(1, layout.patches, dtype=torch.bool))[0]


def test_a_whole_image_is_embedded_as_the_publisher_embeds_it(dino):
    y, x, channel = np.indices((56, 56, 3))
    embedding = embed_whole(dino, ImageLayout(56, 56, 3, 14), (y * x + 40 * channel) % 256)
    assert embedding[::128].tolist() == pytest.approx(PUBLISHED, abs=2e-3)


@pytest.mark.parametrize("side", [4, 16])
def test_grey_patches_are_resized_each_on_its_own(dino, side):
    patches = torch.tensor(np.random.default_rng(0).uniform(0, 255, (6, 1, side, side)))
    resized = torch.nn.functional.interpolate(patches, 14, mode="bicubic", antialias=True)
    grey, colour = ImageLayout(3 * side, 2 * side, 1, side), ImageLayout(42, 28, 3, 14)
    ours = embed_whole(dino, grey, grey.unflatten(patches.numpy()), layers=2)
    theirs = colour.unflatten(resized[..., None].repeat(1, 1, 1, 1, 3).numpy())
    torch.testing.assert_close(ours, embed_whole(dino, colour, theirs, layers=2), atol=2e-3, rtol=0)


def test_it_learns_from_few_images_and_is_saved_whole(dino, tmp_path):
    dataset, folder = stripes(), shutil.copytree(dino, tmp_path / "my model")
    backbone = BackboneSettings(name="vit", weights=str(folder), first_layers=4, max_images=64)
    images = schedule(4, epochs=1, batch_size=16)
    models = train_classifier(dataset, ClassifierSettings(images=images, backbone=backbone), Run())
    method = Method(dataset.schema, FixedOrder([0, 3]), models.backbone)
    beliefs = method.run(dataset.test).probabilities
    assert (beliefs[:, -1].argmax(axis=1) == dataset.test.labels).mean() >= 0.9
    whole = models.complete.probabilities(dataset.test.values)
    assert (whole.argmax(axis=1) == dataset.test.labels).mean() >= 0.9

    save_part(method, tmp_path / "saved")
    shutil.rmtree(folder)
    loaded = load_part(tmp_path / "saved", dataset.schema, Method)
    assert loaded.run(dataset.test).probabilities == pytest.approx(beliefs, abs=1e-5)
    assert not any(w.requires_grad for w in loaded.predictor.trainable().encoder.parameters())


@pytest.mark.parametrize("muon", [False, True])
def test_a_resnets_new_layer_learns_faster_than_the_pretrained_ones(muon, tmp_path):
    dataset, name = stripes(20), "timm/resnet18.a1_in1k"
    published(name, ())
    save_part(build_backbone(dataset, BackboneSettings(name="resnet18", weights=name)), tmp_path)
    resnet = load_part(tmp_path, dataset.schema, object)  # as a later stage gets it
    before = {key: value.detach().clone() for key, value in resnet.named_parameters()}
    values, masks = torch.tensor(dataset.train.values).float(), torch.ones(12, 1, 4).bool()

    def losses(_):
        yield {"loss": resnet.head(resnet.embed_masks(values, masks)).square().mean()}

    one = schedule(1)
    train("step", resnet, one, Run(), 12, losses, None, Muon(resnet, one) if muon else None)
    moved = {k: float((v.detach() - before[k]).abs().max()) for k, v in resnet.named_parameters()}
    assert moved["head.weight"] == pytest.approx(one.learning_rate, rel=0.05)
    assert 0 < max(value for key, value in moved.items() if key.startswith("trunk.")) < 5e-4


def test_an_unsuitable_model_is_refused_by_name(dino, tmp_path):
    dataset = stripes(20)

    def build(name, weights):
        return build_backbone(dataset, BackboneSettings(name=name, weights=str(weights)))

    with pytest.raises(InputError, match="absent"):
        build("vit", tmp_path / "absent")
    with pytest.raises(InputError, match=r"config\.json"):
        build("vit", tmp_path)
    with pytest.raises(InputError, match="resnet18"):
        build("resnet18", dino)
    for file in dino.glob("*.json"):
        shutil.copyfile(file, tmp_path / file.name)
    (tmp_path / "model.safetensors").write_bytes(b"cut short")
    with pytest.raises(InputError, match=r"model\.safetensors"):
        build("vit", tmp_path)
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "bert"}))
    with pytest.raises(InputError, match="DINOv2"):
        build("vit", tmp_path)
