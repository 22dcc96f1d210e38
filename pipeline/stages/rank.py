"""Rank each case's features."""

from afa.classifier import Classifier
from afa.rankers import rank
from pipeline.cell import RANK_HISTORY_FILE, Cell
from pipeline.checkpoints import restore


def run(cell: Cell) -> None:
    dataset = cell.dataset()
    classifier = restore(cell, "classifier", dataset.schema, Classifier)
    rank(dataset, classifier, cell.params.rank, cell.run).save(cell.output("rankings.parquet"))
    cell.write_histories(cell.output(RANK_HISTORY_FILE))
