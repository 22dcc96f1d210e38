"""Choose a method on validation cases, score all on test cases, and save the winner."""

from functools import partial

import afa.registry  # noqa: F401  (this stage runs the code of every kind of part)
from afa.core.parts import load_part
from afa.evaluation.comparison import assemble
from afa.evaluation.evaluator import Evaluator
from afa.evaluation.results import DETAILS_FILE
from afa.methods.ranking.rankings import Rankings
from afa.methods.ranking.sequences import Sequences, hit_rate
from afa.models.classifier import Classifier
from afa.running.policy_folder import write_policy
from pipeline.workspace.cell import Cell, trained_methods


def run(cell: Cell) -> None:
    dataset, trained, settings = cell.dataset(), trained_methods(cell), cell.params.evaluate
    classifier = load_part(cell.folder / "classifier", dataset.schema, Classifier)
    rankings = Rankings.load(cell.folder / "rankings.parquet")
    opening = Sequences.load(cell.folder / "sequences").opening
    contenders = assemble(dataset, classifier, rankings, trained, cell.seed)

    evaluation = Evaluator(
        dataset,
        contenders.methods,
        contenders.all_features,
        contenders.shared_predictor,
        partial(hit_rate, dataset.schema, rankings, opening),
        settings,
        progress=True,
    ).evaluate(cell.output("traces.parquet"))

    evaluation.write_metrics(cell.output("metrics.json"))
    evaluation.write_curves(cell.output("curves.csv"))
    evaluation.write_details(cell.output(DETAILS_FILE))
    chosen = contenders.methods[evaluation.chosen].stopping_at(settings.confidence)
    write_policy(chosen, evaluation.chosen, cell.output("policy"))
