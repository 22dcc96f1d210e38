"""Turn the rankings into stage 1's mask/target steps."""

from afa.classifier import Classifier
from afa.rankings import Rankings
from afa.sequences import first_stage_sequences
from pipeline.cell import Cell
from pipeline.checkpoints import restore


def run(cell: Cell) -> None:
    dataset, settings = cell.dataset(), cell.params.sequences
    classifier = restore(cell, "classifier", dataset.schema, Classifier)
    rankings = Rankings.load(cell.folder / "rankings.parquet")
    sequences = first_stage_sequences(dataset, classifier, rankings, settings, cell.run)
    sequences.save(cell.output("sequences"))
