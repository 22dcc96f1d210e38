"""Generated images, and small networks over them."""

import numpy as np
import torch

from afa.core.dataset import Cases, Dataset
from afa.core.layouts import ImageLayout
from afa.core.prices import Feature
from afa.core.schema import Schema
from afa.core.sections import Schedule
from afa.models.images.masked_images import PatchBag, ResNet, SmallCnn
from afa.models.images.patch_transformer import PatchTransformer
from afa.models.images.vision_transformer import PretrainedTokens

SMALL_VIT = {"width": 16, "layers": 2, "heads": 2, "hidden": 32, "epsilon": 1e-6}
NETWORKS = {
    "vit": lambda schema: PretrainedTokens(schema, SMALL_VIT, max_images=64).freeze(),
    "bag": PatchBag,
    "patch_transformer": lambda schema: PatchTransformer(schema, 16, 2),
    "textured": lambda schema: PatchTransformer(schema, 16, 2, textured=True),
    "cnn": SmallCnn,
    "resnet18": lambda schema: ResNet(schema, "resnet18", enlarge=2),
}


def schedule(updates, epochs=1000, batch_size=64):
    return Schedule(
        epochs=epochs,
        max_updates=updates,
        batch_size=batch_size,
        learning_rate=1e-2,
        weight_decay=0.01,
    )


def schema_of(layout, budget, classes=2):
    names = [f"r{row}c{column}" for row, column in np.ndindex(layout.grid)]
    features = tuple(Feature(name, (name,)) for name in names)
    return Schema("class", tuple(range(classes)), features, budget, image=layout)


def dataset_of(layout, images, labels, budget):
    cases = Cases(np.arange(len(labels)), layout.flatten(images.astype(np.uint8)), labels)
    train, validation = int(0.6 * len(cases)), int(0.8 * len(cases))
    schema = schema_of(layout, budget, labels.max() + 1)
    return Dataset(schema, cases[:train], cases[train:validation], cases[validation:])


def signposts(count=1000, seed=0):
    """3 × 4 pixels. The first hints at the label, and says which of the last row's holds it."""
    random = np.random.default_rng(seed)
    gate = random.integers(4, size=count)
    labels = (random.random(count) < np.where(gate % 2, 0.75, 0.25)).astype(np.int64)
    images = random.choice([40, 215], size=(count, 3, 4))
    images[:, 0, 0] = 20 + 70 * gate
    images[np.arange(count), 2, gate] = 40 + 175 * labels
    return dataset_of(ImageLayout(3, 4, 1, 1), images, labels, budget=2)


def network(name, schema):
    torch.manual_seed(0)
    return NETWORKS[name](schema).eval()
