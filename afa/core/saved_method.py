"""A method as a policy's folder holds it, and the alerts that it can raise."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from afa.core.method import Method
from afa.core.parts import Part
from afa.core.training_profile import TrainingProfile


@dataclass(frozen=True)
class SavedMethod(Method, kind="saved_method"):
    """A policy's method, and beside it what checks its input and what describes it."""

    profile: TrainingProfile | None = None
    curves: Part | None = None  # its own and the other candidates': see `afa.metrics.curves`
    protocol: Part | None = None  # its flowchart: see `afa.selectors.flowchart`
    # What it is compared with: see `afa.metrics.baselines`.
    practice: Method | None = None
    score_rules: Sequence[Sequence[float]] = ()
    recalibrated_from: str | None = None  # that policy's id


def can_alert(method: Method) -> bool:
    """Not a policy for images, nor one that an earlier release saved."""
    return _tailed(method) is not None or method.schema.has_critical_limits


def far_results(method: Method, known: np.ndarray) -> np.ndarray:
    """As `TrainingProfile.far_results`, for any method."""
    profile = _tailed(method)
    return profile.far_results(known) if profile else np.zeros(known.shape, dtype=bool)


def alerted(method: Method, known: np.ndarray) -> np.ndarray:
    """[cases, width] → [cases]: with a critical result, or far from the training cases."""
    return np.asarray(method.schema.critical(known).any(1) | far_results(method, known).any(1))


def _tailed(method: Method) -> TrainingProfile | None:
    profile = method.profile if isinstance(method, SavedMethod) else None
    return profile if profile and profile.tails is not None else None
