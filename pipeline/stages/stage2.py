"""Go on training, on the policy's own masks."""

from afa.method import Method
from afa.rankings import Rankings
from afa.second_stage import train_stage2
from afa.sequences import Sequences
from pipeline.cell import Cell
from pipeline.checkpoints import restore, store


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
