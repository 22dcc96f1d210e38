"""Fitting a pretrained vision transformer to a data set: first a head on it, then all of it."""

import copy
from collections.abc import Callable, Iterator
from itertools import chain, islice, repeat

import torch
import torch.nn.functional as F
from torch import Tensor

from afa.core.dataset import Dataset
from afa.core.image_layout import layout_of
from afa.core.sections import Schedule
from afa.models.images.backbone import prefix_masks, shuffled_steps
from afa.models.images.batches import ViewedCases, class_loss
from afa.models.images.checkpoints import CONFIG_FILES, read_encoder
from afa.models.images.pretrained_tokens import PretrainedTokens
from afa.models.rates import limit_rate
from afa.models.settings import BackboneSettings
from afa.models.training import Losses, Run, train
from afa.reading.presets.weights import model_folder

DEFAULT_WEIGHTS, DEFAULT_RATE = "facebook/dinov2-small", 1e-5
BATCH, PASSES_FOR_HEAD = 32, 4
TUNING_FACTOR = 8  # it sees this many times `max_images`, each at one step
WHOLE_SHARE = 4  # a whole image costs about as much as a rollout
PRIOR_SPREAD = 1.5  # of a logit, before any image is seen

Orders = Callable[[int], Tensor]  # a count → [count, length]


def load_pretrained(dataset: Dataset, settings: BackboneSettings) -> PretrainedTokens:
    folder = model_folder(settings.weights or DEFAULT_WEIGHTS, beside=CONFIG_FILES)
    sizes, state = read_encoder(folder, layout_of(dataset.schema), settings.first_layers)
    network = PretrainedTokens(dataset.schema, sizes, settings.max_images)
    network.encoder.load_state_dict(state)
    limit_rate(network.encoder, settings.pretrained_rate or DEFAULT_RATE)
    return network


def whole_image_model(network: PretrainedTokens, examples: ViewedCases) -> PretrainedTokens:
    """The encoder as it was published, under a head for whole images."""
    network = copy.deepcopy(network).freeze()
    batches = examples.unmoved_batches(BATCH, max(2, network.config["max_images"] // WHOLE_SHARE))
    whole = torch.ones((1, 1, network.layout.patches), dtype=torch.bool, device=network.device)
    _fit_head(network, ((x, whole.expand(len(x), 1, -1), labels) for x, labels in batches))
    return network


def tune(
    network: PretrainedTokens,
    examples: ViewedCases,
    orders: Orders,
    schedule: Schedule,
    run: Run,
    validate: Callable[[], float],
) -> None:
    def masked(size: int) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        for values, labels in examples.batches(size):
            order = orders(len(values))
            steps = shuffled_steps(order)[:, :1]
            yield values, prefix_masks(order, steps, network.layout.patches), labels

    def epoch_losses(_: int) -> Iterator[Losses]:
        for values, masks, labels in masked(schedule.batch_size):
            logits = network.head(network.embed_masks(values, masks))
            yield {"predictor_loss": class_loss(logits, labels)}

    # The gradients of a random head would damage the pretrained layers.
    most = network.config["max_images"]
    passes = chain.from_iterable(map(masked, repeat(BATCH, PASSES_FOR_HEAD)))
    _fit_head(network, islice(passes, -(-most // BATCH)))
    size = max(2, schedule.batch_size // 2)
    updates = min(schedule.max_updates, max(1, TUNING_FACTOR * most // size))
    schedule = schedule.model_copy(update={"batch_size": size, "max_updates": updates})
    train(
        "predictor",
        network,
        schedule,
        run,
        len(examples),
        epoch_losses,
        validate,
        may_keep_start=True,
    )
    network.freeze()


def _fit_head(network: PretrainedTokens, batches: Iterator[tuple[Tensor, Tensor, Tensor]]) -> None:
    """Logistic regression on standardised embeddings, from values, masks and labels."""
    with torch.no_grad():
        found = [(network.embed_masks(x, masks)[:, 0], labels) for x, masks, labels in batches]
    embeddings, labels = (torch.cat(part) for part in zip(*found, strict=True))
    spread, mean = torch.std_mean(embeddings, dim=0)
    network.mean.copy_(mean)
    network.spread.copy_(spread + spread.mean() / 100 + 1e-6)
    embeddings = (embeddings - network.mean) / network.spread
    weight, bias = (
        weights.detach().zero_().requires_grad_() for weights in network.head.parameters()
    )
    optimizer = torch.optim.LBFGS([weight, bias], max_iter=200, line_search_fn="strong_wolfe")

    def objective() -> Tensor:
        optimizer.zero_grad()
        prior = (network.embedding_size * weight.square().sum() + bias.square().sum()) / 2
        loss = F.cross_entropy(F.linear(embeddings, weight, bias), labels)
        (loss := loss + prior / (PRIOR_SPREAD**2 * len(labels))).backward()
        return loss

    optimizer.step(objective)
