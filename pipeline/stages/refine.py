"""Improve on stage 2 for loss per money spent."""

from pipeline.cell import HISTORY_FILE, Cell


def run(cell: Cell) -> None:
    settings = cell.params.refine
    if not settings.enabled:
        cell.write_histories(cell.output("refine") / HISTORY_FILE)  # DVC needs the output
        return

    import afa.fixed_list
    import afa.networks.decision_transformer  # noqa: F401  (both declare kinds that are restored)
    from afa.classifier import Classifier
    from afa.method import Method
    from afa.refine.refinement import refine
    from pipeline.checkpoints import restore, store

    dataset = cell.dataset()
    classifier = restore(cell, "classifier", dataset.schema, Classifier)
    stage2, fixed = (restore(cell, n, dataset.schema, Method) for n in ("stage2", "fixed_list"))
    store(cell, "refine", refine(dataset, classifier, stage2, fixed, settings, cell.run))
