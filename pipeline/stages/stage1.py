"""Train the decision transformer on the stored steps."""

from afa.classifier import Classifier
from afa.imitation import train_stage1
from afa.sequences import Sequences
from pipeline.cell import Cell
from pipeline.checkpoints import restore, store


def run(cell: Cell) -> None:
    dataset = cell.dataset()
    classifier = restore(cell, "classifier", dataset.schema, Classifier)
    sequences = Sequences.load(cell.folder / "sequences")
    method = train_stage1(dataset, classifier, sequences, cell.params.stage1, cell.run)
    store(cell, "stage1", method)
