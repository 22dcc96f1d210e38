"""Find the best list of features to buy for everyone."""

from afa.classifier import Classifier
from afa.fixed_list import train_fixed_list
from pipeline.cell import Cell
from pipeline.checkpoints import restore, store


def run(cell: Cell) -> None:
    dataset, settings = cell.dataset(), cell.params.fixed_list
    classifier = restore(cell, "classifier", dataset.schema, Classifier)
    store(cell, "fixed_list", train_fixed_list(dataset, classifier, settings, cell.run))
