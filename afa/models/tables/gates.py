"""Gates: columns that may be useless alone, but say which others matter."""

from dataclasses import dataclass

import numpy as np

from afa.core.parts import Part


@dataclass(frozen=True)
class Gate(Part, kind="gate"):
    """It cuts the cases into cells."""

    column: int
    edges: np.ndarray  # [cells - 1], rising


def cells_of(gates: list[Gate], scores: np.ndarray) -> tuple[np.ndarray, int]:
    """Each case's cell [cases], and their number, which is the cell of a case that lacks a gate."""
    cells, count = np.zeros(len(scores), dtype=np.int64), 1
    for gate in gates:
        cells += count * gate.edges.searchsorted(scores[:, gate.column])
        count *= len(gate.edges) + 1
    lacking = np.isnan(scores[:, [gate.column for gate in gates]]).any(axis=1)
    return np.where(lacking, count, cells), count
