"""Pretrained networks: reading their published weights, and tuning them to a data set.

Only training imports this, so running a policy needs nothing that downloads.
"""

import copy
import json
import math
from collections.abc import Callable, Iterator
from itertools import chain, islice, repeat
from pathlib import Path

import torch
import torch.nn.functional as F
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from afa.core.dataset import Dataset
from afa.core.errors import InputError
from afa.core.layouts import ImageLayout, layout_of
from afa.core.schema import Schema
from afa.core.sections import Schedule
from afa.models.backbone import prefix_masks
from afa.models.images.backbone import shuffled_steps
from afa.models.images.masked_images import ResNet
from afa.models.images.training import ViewedCases
from afa.models.images.vision_transformer import PretrainedTokens, Sizes
from afa.models.settings import BackboneSettings
from afa.models.training import Losses, Run, limit_rate, train
from afa.reading.presets.download import WEIGHTS_FILE, fetch_weights, model_folder

DEFAULT_WEIGHTS = "facebook/dinov2-small"
VIT_RATE, RESNET_RATE = 1e-5, 1e-4
SMALL_SIDE = 64  # up to so many pixels, a new ResNet has the paper's stem
BATCH, PASSES_FOR_HEAD = 32, 4
TUNING_FACTOR = 8  # it sees this many times `max_images`, each at one step
WHOLE_SHARE = 4  # a whole image costs about as much as a rollout
PRIOR_SPREAD = 1.5  # of a logit, before any image is seen

Orders = Callable[[int], Tensor]  # a count → [count, length]
State = dict[str, Tensor]

# A block's layers, and their names in a DINOv2 and in a ViT checkpoint.
LAYERS = {
    "attention_norm": ("norm1", "layernorm_before"),
    "merge": ("attention.output.dense", "attention.output.dense"),
    "mlp_norm": ("norm2", "layernorm_after"),
    "widen": ("mlp.fc1", "intermediate.dense"),
    "narrow": ("mlp.fc2", "output.dense"),
}
SCALES = {"attention_scale": "layer_scale1.lambda1", "mlp_scale": "layer_scale2.lambda1"}
CONFIG_FILES = ("config.json", "preprocessor_config.json")
FAMILIES = ("dinov2", "vit")


def load_pretrained(dataset: Dataset, settings: BackboneSettings) -> PretrainedTokens:
    folder = model_folder(settings.weights or DEFAULT_WEIGHTS, beside=CONFIG_FILES)
    sizes, state = read_encoder(folder, layout_of(dataset.schema), settings.first_layers)
    network = PretrainedTokens(dataset.schema, sizes, settings.max_images)
    network.encoder.load_state_dict(state)
    limit_rate(network.encoder, settings.pretrained_rate or VIT_RATE)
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
            yield {"predictor_loss": network.masked_loss(values, masks, labels)}

    # The gradients of a random head would damage the pretrained layers.
    most = network.config["max_images"]
    passes = chain.from_iterable(map(masked, repeat(BATCH, PASSES_FOR_HEAD)))
    _fit_head(network, islice(passes, -(-most // BATCH)))
    size = max(2, schedule.batch_size // 2)
    updates = min(schedule.max_updates, max(1, TUNING_FACTOR * most // size))
    schedule = schedule.model_copy(update={"batch_size": size, "max_updates": updates})
    count = len(examples)
    train("predictor", network, schedule, run, count, epoch_losses, validate, may_keep_start=True)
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


def build_resnet(schema: Schema, settings: BackboneSettings) -> ResNet:
    pretrained = settings.pretrained or settings.weights is not None
    rate = (settings.pretrained_rate or RESNET_RATE) if pretrained else None
    side = settings.enlarge * max(layout_of(schema).height, layout_of(schema).width)
    small_stem = side <= SMALL_SIDE and not pretrained
    resnet = ResNet(schema, settings.name, settings.enlarge, rate, small_stem)
    if pretrained:
        load_resnet_weights(resnet, settings.weights)
    return resnet


def load_resnet_weights(resnet: ResNet, source: str | None = None) -> None:
    """By default torchvision's ImageNet weights. Loading a saved network never needs them."""
    name = resnet.config["name"]
    state = read_weights(model_folder(source)) if source else _torchvisions_weights(name)
    try:
        resnet.trunk.load_state_dict({k: v for k, v in state.items() if not k.startswith("fc.")})
    except RuntimeError as error:
        raise InputError(
            f"{source} does not hold the layers of torchvision's {name}, as "
            f"timm/{name}.a1_in1k does"
        ) from error


def _torchvisions_weights(name: str) -> State:
    from torchvision.models import get_model_weights

    weights = get_model_weights(name)["DEFAULT"]
    fetch_weights(weights.url, Path(torch.hub.get_dir()))
    try:
        return dict(weights.get_state_dict(check_hash=True, weights_only=True))
    except (OSError, RuntimeError) as error:
        path = Path(torch.hub.get_dir(), "checkpoints", Path(weights.url).name)
        raise InputError(
            f"could not get the pretrained {name} weights ({error}). "
            f"Download {weights.url} to {path}, or set classifier.backbone.pretrained to false"
        ) from error


def read_weights(folder: Path) -> State:
    try:
        return {name: value.float() for name, value in load_file(folder / WEIGHTS_FILE).items()}
    except (OSError, SafetensorError) as error:
        raise InputError(f"cannot read {folder / WEIGHTS_FILE}: {error}") from error


def read_encoder(folder: Path, layout: ImageLayout, layers: int) -> tuple[Sizes, State]:
    """The arguments and weights of an `Encoder` with the first `layers` blocks; 0 for all."""
    try:
        config, scaling = (json.loads((folder / name).read_bytes()) for name in CONFIG_FILES)
        family = config.get("model_type")
        if family not in FAMILIES or config.get("use_swiglu_ffn") or config["hidden_act"] != "gelu":
            raise ValueError("it is not a DINOv2 or a ViT with GELU layers")
        sizes = Sizes(
            width=config["hidden_size"],
            layers=min(filter(None, [layers, config["num_hidden_layers"]])),
            heads=config["num_attention_heads"],
            hidden=config.get("intermediate_size") or config["mlp_ratio"] * config["hidden_size"],
            epsilon=config["layer_norm_eps"],
        )
        given = {k.removeprefix(f"{family}."): v for k, v in read_weights(folder).items()}
        colours = (torch.tensor(scaling[key]) for key in ("image_mean", "image_std"))
        state = _pixels(given, layout, *colours) | _positions(given, layout)
        state |= {f"norm.{kind}": given[f"layernorm.{kind}"] for kind in ("weight", "bias")}
        for index in range(sizes["layers"]):
            state |= _block(given, index, FAMILIES.index(family))
    except InputError:
        raise
    except (OSError, ValueError, KeyError) as error:
        problem = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise InputError(
            f"cannot use the model in {folder}: {problem}. `classifier.backbone.weights` takes one "
            "that is laid out like facebook/dinov2-small or google/vit-base-patch16-224"
        ) from error
    return sizes, state


def _block(given: State, index: int, family: int) -> State:
    theirs = f"encoder.layer.{index}"
    state: State = {}
    for kind in ("weight", "bias"):
        state |= {f"{k}.{kind}": given[f"{theirs}.{v[family]}.{kind}"] for k, v in LAYERS.items()}
        parts = (
            f"{theirs}.attention.attention.{part}.{kind}" for part in ("query", "key", "value")
        )
        state[f"project.{kind}"] = torch.cat([given[part] for part in parts])
    ones = torch.ones_like(state["merge.bias"])
    state |= {f"{k}.weight": given.get(f"{theirs}.{v}", ones) for k, v in SCALES.items()}
    return {f"blocks.{index}.{name}": value for name, value in state.items()}


def _pixels(given: State, layout: ImageLayout, mean: Tensor, spread: Tensor) -> State:
    """Resizing one patch and scaling its colours are linear, so they go into the first layer."""
    kernel = given["embeddings.patch_embeddings.projection.weight"] / spread[:, None, None]
    sides = layout.patch, kernel.shape[2]  # ours and theirs
    resize = F.interpolate(torch.eye(sides[0])[None, None], sides, mode="bicubic", antialias=True)
    resize = resize[0, 0]  # what each of our pixels adds to each of theirs, along one axis
    weight = torch.einsum("wcij,yi,xj->wyxc", kernel, resize, resize) / 2  # inputs span −1 to 1
    offset = (kernel * (0.5 - mean)[:, None, None]).sum(dim=(1, 2, 3))
    return {
        "pixels.weight": (weight.sum(dim=3) if layout.channels == 1 else weight).flatten(1),
        "pixels.bias": given["embeddings.patch_embeddings.projection.bias"] + offset,
    }


def _positions(given: State, layout: ImageLayout) -> State:
    first, others = given["embeddings.position_embeddings"][0].tensor_split([1])
    side = math.isqrt(len(others))
    grid = F.interpolate(others.T.reshape(1, -1, side, side), layout.grid, mode="bicubic")
    return {
        "positions": grid[0].flatten(1).T,
        "start": given["embeddings.cls_token"][0, 0] + first[0],
    }
