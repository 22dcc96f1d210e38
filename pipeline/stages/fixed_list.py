"""Find the best list of features to buy for everyone."""

from afa.methods.fixed_list.tables import train_fixed_list
from afa.models.classifier import Classifier
from pipeline.workspace.cell import Cell
from pipeline.workspace.checkpoints import restore, store


def run(cell: Cell) -> None:
    dataset, settings = cell.dataset(), cell.params.fixed_list
    classifier = restore(cell, "classifier", dataset.schema, Classifier)
    store(cell, "fixed_list", train_fixed_list(dataset, classifier, settings, cell.run))
