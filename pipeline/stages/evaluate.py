"""Choose a method on validation cases, score all on test cases, and save the chosen one."""

from functools import partial

from afa import graph
from afa.evaluation.choice import choose
from afa.evaluation.evaluator import Evaluator
from afa.evaluation.results import DETAILS_FILE
from afa.graph import CLASSIFIER, RANKINGS, SEQUENCES
from afa.models.images.backbone import move_networks
from afa.protocol.distilling import with_protocol
from afa.running.policy_folder import write_policy
from afa.steps.sequences import hit_rate
from pipeline.workspace.cell import CROSS_FITTED, Cell


def run(cell: Cell) -> None:
    dataset, steps = cell.dataset(), graph.stages()[cell.stage]
    inputs = cell.results(graph.inputs_of(cell.stage), dataset.schema)
    move_networks(inputs, cell.run.device)
    results = graph.run_steps(dataset, cell.params, cell.run, steps, inputs)
    choice = choose(dataset, results, cell.params.evaluate, cell.seed)
    hits = partial(
        hit_rate, dataset.schema, results[RANKINGS.name], results[SEQUENCES.name].opening
    )
    evaluator = Evaluator(choice, results[CLASSIFIER.name].backbone, hits, progress=True)
    evaluation = evaluator.evaluate(cell.output("traces.parquet"))
    evaluation.write_metrics(cell.output("metrics.json"))
    evaluation.write_curves(cell.output("curves.csv"))
    evaluation.write_details(cell.output(DETAILS_FILE))
    policy = with_protocol(choice.to_save(), dataset)
    write_policy(policy, choice.chosen, cell.output("policy"))
    cell.write_cross_fitted(policy, cell.output(CROSS_FITTED))
