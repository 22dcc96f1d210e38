"""Turn the rankings into stage 1's mask/target steps."""

from afa.methods.ranking.rankings import Rankings
from afa.methods.ranking.sequences import first_stage_sequences
from afa.models.classifier import Classifier
from pipeline.workspace.cell import Cell
from pipeline.workspace.checkpoints import restore


def run(cell: Cell) -> None:
    dataset, settings = cell.dataset(), cell.params.sequences
    classifier = restore(cell, "classifier", dataset.schema, Classifier)
    rankings = Rankings.load(cell.folder / "rankings.parquet")
    sequences = first_stage_sequences(dataset, classifier, rankings, settings, cell.run)
    sequences.save(cell.output("sequences"))
