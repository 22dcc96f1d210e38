"""The masked predictor, the surrogate that FastSHAP explains, and the model of whole images."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

import torch
from torch import Tensor

from afa.core.dataset import Dataset
from afa.core.layouts import layout_of
from afa.core.tasks import log_loss
from afa.models.backbone import gumbel_like
from afa.models.classifier import Classifier
from afa.models.images import tuning
from afa.models.images.backbone import ImageBackbone, patch_relevance
from afa.models.images.masked_images import MaskedImageNetwork, PatchBag, SmallCnn
from afa.models.images.patch_transformer import HEADS, PatchTransformer
from afa.models.images.textures import SMALLEST_TEXTURED
from afa.models.images.training import MAX_VALIDATION_CASES, Objective, ViewedCases
from afa.models.images.vision_transformer import PretrainedTokens
from afa.models.settings import BackboneSettings, ClassifierSettings
from afa.models.training import Run

WHOLE_SHARE = 0.3  # of a ResNet's examples: it also stands for buying every patch
MAX_FOCUS = 3.0
MANY_EXAMPLES = 20_000
SHORTER = 5  # the other networks get this many times fewer updates than the predictor

Masks = Callable[[MaskedImageNetwork, int], Tensor]  # a count → [count, masks, patches]
Whitened = TypeVar("Whitened", bound=PatchBag | SmallCnn | PatchTransformer)


def train_classifier(dataset: Dataset, settings: ClassifierSettings, run: Run) -> Classifier:
    run.reseed()
    backbone = build_backbone(dataset, settings.backbone, run.effort).to(run.device)
    examples = ViewedCases(dataset.schema, dataset.train, run)
    held = dataset.validation.sample(MAX_VALIDATION_CASES, run.seed)
    updates = -(-settings.images.max_updates // SHORTER)
    schedule = settings.images.model_copy(update={"max_updates": updates})

    def fitted(name: str, network: MaskedImageNetwork, masks: Masks) -> MaskedImageNetwork:
        objective = Objective(f"{name}_loss", partial(masks, network), network.masked_loss)
        run.reseed()
        examples.train(name, network.to(run.device), objective, schedule, held)
        return network

    complete: ImageBackbone | None = None
    if isinstance(backbone, PretrainedTokens):
        complete = tuning.whole_image_model(backbone, examples)
    relevance = patch_relevance(backbone.layout, dataset.train).to(run.device)
    orders = partial(random_orders, relevance, length=dataset.schema.most_steps)
    objective = Objective("predictor_loss", orders, backbone.prefix_loss)
    run.reseed()
    if isinstance(backbone, PretrainedTokens):
        validate = objective.validation(held, settings.images.batch_size, run.device)
        tuning.tune(backbone, examples, orders, settings.images, run, validate)
    else:
        examples.train("predictor", backbone, objective, settings.images, held)
    run.reseed()
    if settings.backbone.is_resnet:
        resnet = tuning.build_resnet(dataset.schema, settings.backbone)
        fitted("surrogate", resnet, mixed_masks)
        return Classifier(backbone, resnet, resnet)
    bag, cnn = (_whitened(kind(dataset.schema), dataset) for kind in (PatchBag, SmallCnn))
    surrogate = fitted("surrogate", bag, masks_of_any_size)
    if complete is None:
        # On hard images the predictor, which trains longer, is the better with every patch too.
        complete = min(
            (fitted("complete", cnn, whole_masks), backbone.eval()),
            key=lambda network: log_loss(network.probabilities(held.values), held.labels).mean(),
        )
    return Classifier(backbone, surrogate, complete)


def build_backbone(
    dataset: Dataset, settings: BackboneSettings, effort: float = 1.0
) -> ImageBackbone:
    if settings.is_resnet:
        return tuning.build_resnet(dataset.schema, settings)
    if settings.name == "vit":
        return tuning.load_pretrained(dataset, settings)
    if settings.name == "cnn":
        return _whitened(SmallCnn(dataset.schema), dataset)
    width, layers = 48, 2
    if len(dataset.train) * layout_of(dataset.schema).views >= MANY_EXAMPLES:
        width, layers = 96, max(2, round(2 * effort**0.5))
    width, layers = settings.width or width, settings.layers or layers
    # Rotary positions turn each head's units in pairs.
    textured = layout_of(dataset.schema).patch >= SMALLEST_TEXTURED and width % (2 * HEADS) == 0
    return _whitened(PatchTransformer(dataset.schema, width, layers, textured), dataset)


def _whitened(network: Whitened, dataset: Dataset) -> Whitened:
    network.whitening.fit(dataset.train)
    if isinstance(network, PatchTransformer) and network.textures:
        network.textures.whitening.fit(dataset.train, network.textures.windows)
    return network


def random_orders(relevance: Tensor, count: int, length: int) -> Tensor:
    """[count, length]. Some are uniform; most favour telling patches, as any policy will."""
    scores = MAX_FOCUS * torch.rand(count, 1, device=relevance.device) * relevance
    return (scores + gumbel_like(scores)).topk(length, dim=1).indices


def masks_of_any_size(network: MaskedImageNetwork, count: int) -> Tensor:
    """Each doubling of the size is as likely: predictions move most in small masks."""
    patches, shape = network.layout.patches, (count, network.masks_per_case)
    shares = (2 * patches) ** -torch.rand(*shape, 1, device=network.device)
    return torch.rand(*shape, patches, device=network.device) < shares


def whole_masks(network: MaskedImageNetwork, count: int) -> Tensor:
    return torch.ones(count, 1, network.layout.patches, dtype=torch.bool, device=network.device)


def mixed_masks(network: MaskedImageNetwork, count: int) -> Tensor:
    whole = torch.rand(count, 1, 1, device=network.device) < WHOLE_SHARE
    return masks_of_any_size(network, count) | whole
