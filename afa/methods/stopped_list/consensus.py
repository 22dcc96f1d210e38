"""The one order that comes closest to an adaptive method, and how often the method leaves it."""

import numpy as np

from afa.core.acquisition import acquire
from afa.core.dataset import Cases
from afa.core.schema import Schema
from afa.core.state import STOP
from afa.core.trace import Trace
from afa.methods.orders import FixedOrder


def consensus_order(
    schema: Schema, cases: Cases, trace: Trace, rest: list[int] | None = None
) -> list[int]:
    """Every feature that is for sale. For a method that follows one order, it is that order.

    Each place goes to the feature that most often comes next, among the cases that can have it.
    What no case bought follows in the order of `rest`, or else by price.
    """
    available, rows = schema.layout.available(cases.values), np.arange(len(cases))
    placed = np.append(schema.price_list.free, True)  # the last entry stands for STOP
    bought = trace.padded(trace.order.shape[1] + 1).order
    order: list[int] = []
    while (waiting := ~placed[bought]).any():
        going_on = waiting.any(axis=1)
        upcoming = bought[rows, waiting.argmax(axis=1)][going_on]
        counts = np.bincount(upcoming, minlength=len(schema.features))
        order.append(int((counts / (available[going_on].sum(axis=0) + 1)).argmax()))
        placed[order[-1]] = True
    rest = rest or schema.price_list.costs(placed[:-1]).argsort(kind="stable").tolist()
    return order + [feature for feature in rest if not placed[feature]]


def departures(schema: Schema, cases: Cases, trace: Trace, budget: float) -> float:
    """The share of cases that bought other features than as many steps of one order would.

    Stopping, and passing over what is unavailable or too dear, are no departures.
    """
    one_order = FixedOrder(consensus_order(schema, cases, trace))
    steps = trace.order.shape[1]
    listed = acquire(schema, one_order, None, cases, budget, max_steps=steps).padded(steps).order
    listed = np.where(trace.order == STOP, STOP, listed)
    return float((np.sort(listed, axis=1) != np.sort(trace.order, axis=1)).any(axis=1).mean())
