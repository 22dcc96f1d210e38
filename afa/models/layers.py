"""torch's layers in NumPy, over weights that are named as in a `state_dict`."""

import numpy as np

Weights = dict[str, np.ndarray]
LAYER_NORM_EPSILON = 1e-5


def linear(weights: Weights, name: str, inputs: np.ndarray) -> np.ndarray:
    """[..., in] → [..., out]."""
    flat = inputs.reshape(-1, inputs.shape[-1]) @ weights[f"{name}.weight"].T
    return (flat + weights[f"{name}.bias"]).reshape(*inputs.shape[:-1], -1)


def layer_norm(weights: Weights, name: str, inputs: np.ndarray) -> np.ndarray:
    centred = inputs - inputs.mean(axis=-1, keepdims=True)
    spread = np.sqrt(np.square(centred).mean(axis=-1, keepdims=True) + LAYER_NORM_EPSILON)
    return centred / spread * weights[f"{name}.weight"] + weights[f"{name}.bias"]


def relu(inputs: np.ndarray) -> np.ndarray:
    return np.maximum(inputs, 0)
