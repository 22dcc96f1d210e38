"""Probabilities, and the per-case loss that training and selection minimise."""

import numpy as np

SMALLEST_PROBABILITY = 1e-6


def softmax(logits: np.ndarray, axis: int = -1) -> np.ndarray:
    """SciPy's would add a quarter of a second to the start of every saved policy."""
    weights = np.exp(logits - logits.max(axis=axis, keepdims=True))
    return weights / weights.sum(axis=axis, keepdims=True)


def entropy(probabilities: np.ndarray) -> np.ndarray:
    """In nats: [..., classes] → [...]."""
    return -(probabilities * np.log(np.maximum(probabilities, 1e-12))).sum(axis=-1)


def log_loss(probabilities: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """[cases, ..., classes] and [cases] → [cases, ...]."""
    of_truth = probabilities[np.arange(len(labels)), ..., labels]
    return -np.log(np.maximum(of_truth, SMALLEST_PROBABILITY))
