"""A published vision transformer's weights, fitted to a data set's patches and grid."""

import json
import math
from pathlib import Path

import torch
import torch.nn.functional as F
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from afa.core.errors import InputError
from afa.core.image_layout import ImageLayout
from afa.models.images.vision_transformer import Sizes
from afa.reading.presets.weights import WEIGHTS_FILE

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
