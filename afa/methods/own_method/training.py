"""What a user's method gets as `training.predict`.

A policy whose method has kept it stores the names of this module and function, so they stay.
"""

import numpy as np

from afa.core.acquisition import acquire
from afa.core.dataset import Cases
from afa.core.schema import Schema
from afa.core.state import Predictor
from afa.methods.orders import FixedOrder


def _from_known(schema: Schema, network: Predictor, known: np.ndarray) -> np.ndarray:
    cases = Cases.unlabelled(np.asarray(known, dtype=np.float32))
    trace = acquire(schema, FixedOrder([]), network, cases, given=~np.isnan(cases.values))
    return trace.probabilities[:, -1]
