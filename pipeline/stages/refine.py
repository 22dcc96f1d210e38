"""Improve on stage 2 for loss per money spent."""

from pipeline.workspace.cell import HISTORY_FILE, Cell


def run(cell: Cell) -> None:
    settings = cell.params.refine
    if not settings.enabled:
        cell.write_histories(cell.output("refine") / HISTORY_FILE)  # DVC needs the output
        return

    import afa.methods.fixed_list.tables
    import afa.methods.ranking.decision_transformer  # noqa: F401  (both declare kinds that are restored)
    from afa.core.method import Method
    from afa.methods.refine.tables import refine
    from afa.models.classifier import Classifier
    from pipeline.workspace.checkpoints import restore, store

    dataset = cell.dataset()
    classifier = restore(cell, "classifier", dataset.schema, Classifier)
    stage2, fixed = (restore(cell, n, dataset.schema, Method) for n in ("stage2", "fixed_list"))
    store(cell, "refine", refine(dataset, classifier, stage2, fixed, settings, cell.run))
