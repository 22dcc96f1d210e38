"""Per-case losses that training and selection minimise."""

import numpy as np

SMALLEST_PROBABILITY = 1e-6


def log_loss(probabilities: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """[cases, ..., classes] and [cases] → [cases, ...]."""
    of_truth = probabilities[np.arange(len(labels)), ..., labels]
    return -np.log(np.maximum(of_truth, SMALLEST_PROBABILITY))


def clearly_positive(differences: np.ndarray, standard_errors: float) -> bool:
    """Whether the mean of paired differences [cases] is that many standard errors above 0."""
    error = differences.std() / np.sqrt(len(differences))
    return bool(differences.mean() > standard_errors * error)
