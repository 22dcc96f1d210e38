"""Train the model to explain, and the masked predictor."""

from afa.models.classifier import train_classifier
from pipeline.workspace.cell import Cell
from pipeline.workspace.checkpoints import store


def run(cell: Cell) -> None:
    store(cell, "classifier", train_classifier(cell.dataset(), cell.params.classifier, cell.run))
