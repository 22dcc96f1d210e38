"""Rank each case's features."""

from afa.methods.ranking.rankers import rank
from afa.models.classifier import Classifier
from pipeline.workspace.cell import RANK_HISTORY_FILE, Cell
from pipeline.workspace.checkpoints import restore


def run(cell: Cell) -> None:
    dataset = cell.dataset()
    classifier = restore(cell, "classifier", dataset.schema, Classifier)
    rank(dataset, classifier, cell.params.rank, cell.run).save(cell.output("rankings.parquet"))
    cell.write_histories(cell.output(RANK_HISTORY_FILE))
