"""The known results that some training rollouts start from, as cases with a chart will."""

import numpy as np

KNOWN_STARTS = 0.2  # their share of the rollouts
MOST_GIVEN = 0.5  # of the columns


def draw_known(
    count: int, width: int, random: np.random.Generator, share: float = KNOWN_STARTS
) -> np.ndarray:
    """[count, width]: about `share` of the rows have some columns given."""
    given = MOST_GIVEN * random.random(count) * (random.random(count) < share)
    return random.random((count, width)) < given[:, None]
