"""Train the optional methods."""

from pipeline.workspace.cell import HISTORY_FILE, Cell


def run(cell: Cell) -> None:
    folder, settings = cell.output("rivals"), cell.params.rivals
    dataset = cell.dataset()
    if settings.methods and not dataset.schema.image:  # else spare the imports
        from afa.core.parts import save_part
        from afa.methods.rivals.training import train_rivals
        from afa.models.classifier import Classifier
        from pipeline.workspace.checkpoints import restore

        classifier = restore(cell, "classifier", dataset.schema, Classifier)
        for name, method in train_rivals(dataset, classifier, settings, cell.run).items():
            save_part(method, folder / name)
    cell.write_histories(folder / HISTORY_FILE)
