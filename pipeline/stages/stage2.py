"""Go on training, on the policy's own masks."""

from afa.core.method import Method
from afa.methods.ranking.rankings import Rankings
from afa.methods.ranking.sequences import Sequences
from afa.methods.ranking.stage2 import train_stage2
from pipeline.workspace.cell import Cell
from pipeline.workspace.checkpoints import restore, store


def run(cell: Cell) -> None:
    dataset = cell.dataset()
    method, own_sequences = train_stage2(
        dataset,
        restore(cell, "stage1", dataset.schema, Method),
        Rankings.load(cell.folder / "rankings.parquet"),
        Sequences.load(cell.folder / "sequences"),
        cell.params.stage2,
        cell.run,
    )
    store(cell, "stage2", method)
    own_sequences.save(cell.output("stage2"))
