"""What a run of draws may show, under a Beta or Dirichlet belief."""

from functools import cache
from itertools import combinations_with_replacement

import numpy as np
from scipy.special import gammaln


def beta_binomial(alpha: np.ndarray, beta: np.ndarray, draws: int) -> np.ndarray:
    """P(0, 1, … `draws` heads) for each coin: [draws + 1, coins].

    Built from the ratios of neighbours, which keeps exact ties within 1e-12; log-gammas do not.
    """
    heads = np.arange(draws)[:, None]
    ratios = (draws - heads) * (alpha + heads) / ((heads + 1) * (beta + (draws - heads - 1)))
    logs = np.concatenate([np.zeros((1, len(alpha))), np.log(ratios).cumsum(axis=0)])
    chances = np.exp(logs - logs.max(axis=0))
    return chances / chances.sum(axis=0)


@cache
def count_vectors(outcomes: int, draws: int) -> np.ndarray:
    """Every way to share `draws` among the outcomes: [ways, outcomes]."""
    runs = combinations_with_replacement(range(outcomes), draws)
    return np.array([np.bincount(run, minlength=outcomes) for run in runs])


def dirichlet_multinomial(counts: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """The chances of all the `count_vectors`, given Dirichlet `counts` [outcomes]."""
    logs = (gammaln(counts + vectors) - gammaln(vectors + 1)).sum(axis=1)
    chances = np.exp(logs - logs.max())
    return chances / chances.sum()
