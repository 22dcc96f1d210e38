"""Pretraining on random masks: the masked predictor, and the surrogate that FastSHAP explains."""

from collections.abc import Iterator

import torch
from torch import Tensor

from afa.core.dataset import Dataset
from afa.core.image_layout import layout_of
from afa.core.sections import Schedule
from afa.models.classifier import Classifier
from afa.models.images.backbone import ImageBackbone
from afa.models.images.batches import (
    MAX_VALIDATION_CASES,
    ViewedCases,
    class_loss,
    gumbel_like,
    plain_batches,
    prefix_loss,
    validation_prefix_loss,
)
from afa.models.images.masked_images import MaskedImageNetwork, ResNet, SmallCnn
from afa.models.images.muon import train_with_muon
from afa.models.images.patch_transformer import PatchTransformer
from afa.models.images.patches import patch_relevance
from afa.models.settings import BackboneSettings, ClassifierSettings
from afa.models.training import Losses, Run

WHOLE_SHARE = 0.3  # of the surrogate's examples: it also stands for buying every patch
MAX_FOCUS = 3.0
MANY_EXAMPLES = 20_000


def train_classifier(dataset: Dataset, settings: ClassifierSettings, run: Run) -> Classifier:
    """The predictor for masks within the budget, and the surrogate for masks of any size."""
    run.reseed()
    backbone = build_backbone(dataset, settings.backbone).to(run.device)
    surrogate = _masked_image_network(dataset, settings.backbone).to(run.device)
    examples = ViewedCases(dataset.schema, dataset.train, run.device)
    _pretrain(backbone, dataset, examples, settings.images, run)
    _train_surrogate(surrogate, dataset, examples, settings.images, run)
    return Classifier(backbone, surrogate, surrogate)


def build_backbone(dataset: Dataset, settings: BackboneSettings) -> ImageBackbone:
    if settings.name != "patch_transformer":
        return _masked_image_network(dataset, settings)
    examples = len(dataset.train) * layout_of(dataset.schema).views
    width = settings.width or (96 if examples >= MANY_EXAMPLES else 48)
    transformer = PatchTransformer(dataset.schema, width, settings.layers)
    transformer.whitening.fit(dataset.train)
    return transformer


def _masked_image_network(dataset: Dataset, settings: BackboneSettings) -> MaskedImageNetwork:
    if settings.is_resnet:
        resnet = ResNet(dataset.schema, settings.name, settings.enlarge)
        if settings.pretrained:
            resnet.load_pretrained()
        return resnet
    cnn = SmallCnn(dataset.schema)
    cnn.whitening.fit(dataset.train)
    return cnn


def random_orders(relevance: Tensor, count: int, length: int) -> Tensor:
    """[count, length]. Some are uniform; most favour telling patches, as any policy will."""
    scores = MAX_FOCUS * torch.rand(count, 1, device=relevance.device) * relevance
    return (scores + gumbel_like(scores)).topk(length, dim=1).indices


def random_masks(count: int, patches: int, device: torch.device) -> Tensor:
    """[count, 1, patches], of every size; small ones, where predictions move most, more often."""
    shares = torch.rand(count, 1, 1, device=device) ** 2 / (1 - WHOLE_SHARE) ** 2
    return torch.rand(count, 1, patches, device=device) < shares


def _pretrain(
    backbone: ImageBackbone, dataset: Dataset, examples: ViewedCases, schedule: Schedule, run: Run
) -> None:
    length = dataset.schema.most_steps
    relevance = patch_relevance(backbone.layout, dataset.train).to(run.device)
    validation = dataset.validation.sample(MAX_VALIDATION_CASES, run.seed)
    run.reseed()
    validation_orders = random_orders(relevance, len(validation), length)

    def epoch_losses(_: int) -> Iterator[Losses]:
        for values, labels in examples.batches(schedule.batch_size):
            order = random_orders(relevance, len(values), length)
            yield {"predictor_loss": prefix_loss(backbone, values, order, labels)}

    def validate() -> float:
        return validation_prefix_loss(backbone, validation, validation_orders)

    train_with_muon("predictor", backbone, schedule, run, len(examples), epoch_losses, validate)


def _train_surrogate(
    surrogate: MaskedImageNetwork,
    dataset: Dataset,
    examples: ViewedCases,
    schedule: Schedule,
    run: Run,
) -> None:
    patches = surrogate.layout.patches
    validation = dataset.validation.sample(MAX_VALIDATION_CASES, run.seed)
    run.reseed()
    validation_masks = random_masks(len(validation), patches, run.device)

    def loss(values: Tensor, masks: Tensor, labels: Tensor) -> Tensor:
        return class_loss(surrogate.head(surrogate.embed_masks(values, masks)), labels)

    def epoch_losses(_: int) -> Iterator[Losses]:
        for values, labels in examples.batches(schedule.batch_size):
            masks = random_masks(len(values), patches, run.device)
            yield {"surrogate_loss": loss(values, masks, labels)}

    def validate() -> float:
        return sum(
            float(loss(values, validation_masks[rows], labels)) * len(labels) / len(validation)
            for rows, values, labels in plain_batches(dataset.schema, validation, run.device)
        )

    train_with_muon("surrogate", surrogate, schedule, run, len(examples), epoch_losses, validate)
