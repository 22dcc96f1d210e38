"""Train the decision transformer on the stored steps."""

from afa.methods.ranking.sequences import Sequences
from afa.methods.ranking.stage1 import train_stage1
from afa.models.classifier import Classifier
from pipeline.workspace.cell import Cell
from pipeline.workspace.checkpoints import restore, store


def run(cell: Cell) -> None:
    dataset = cell.dataset()
    classifier = restore(cell, "classifier", dataset.schema, Classifier)
    sequences = Sequences.load(cell.folder / "sequences")
    method = train_stage1(dataset, classifier, sequences, cell.params.stage1, cell.run)
    store(cell, "stage1", method)
