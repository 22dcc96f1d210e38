"""`afa budgeted tree`: the optimal tree for a table, beside the greedy one."""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

from afa.budgeted.search import TooLargeError
from afa.budgeted.settings import MAX_TREE_STATES, ExactTreeSettings
from afa.budgeted.trees.distributions import Blend
from afa.budgeted.trees.planning import grow_tree, pac_sample_size
from afa.budgeted.trees.table_tree import TableTree
from afa.budgeted.trees.training import Expectation, fit_with_expectation, results_on, save_tree
from afa.budgeted.trees.wording import as_text, flowchart, money, row_evidence, with_interval
from afa.core.dataset import Dataset
from afa.core.errors import InputError
from afa.core.schema import Schema
from afa.reading.spec import DatasetSpec
from afa.running.alerts import rules_in_words
from afa.steps.ingest import load_dataset
from afa.storage.policy_folder import checked_policy_folder
from pipeline.report.drawing import checked_drawing, draw_tree
from pipeline.system.outputs import keep_private, write_whole

PAC_EPSILON = PAC_DELTA = 0.05
UNAVAILABLE = "If a test cannot be had, `afa ask` on the saved policy gives the next best."


def run(arguments: argparse.Namespace) -> None:
    inputs = [arguments.data, arguments.prices, arguments.penalties]
    keep_private(inputs)
    drawing = checked_drawing(arguments.draw, inputs)
    if arguments.out:
        checked_policy_folder(arguments.out)
    dataset, settings, notes = _inputs(arguments)
    fitted, training, expected = fit_with_expectation(dataset, settings, arguments.greedy)
    trees = {"greedy": fitted}
    if not arguments.greedy:
        trees = {"optimal": fitted, "greedy": replace(fitted, greedy=True)}

    name, schema = next(iter(trees)), dataset.schema
    evidence = row_evidence(fitted.bins.outcomes(training.values), training.labels)
    chart = flowchart(grow_tree(fitted.planner), fitted.bins, evidence)
    heading = f"The {name} tree for {schema.label}, at most {money(schema.budget)} a case"
    remark = _expectation(expected, schema.penalties is not None) + _unshown_rules(schema)
    print(*notes, "", heading, as_text(chart), "", remark, sep="\n")
    print(_method(fitted, expected, settings), end="\n\n")
    loss = "error" if schema.penalties is None else "penalty"
    print(f"{'mean per case':<14}{'on training rows':>22}{'on test rows':>22}")
    print(f"{'':<14}" + f"{'price':>11}{loss:>11}" * 2)
    for each, tree in trees.items():
        found = [results_on(tree, cases) for cases in (training, dataset.test)]
        means = (f"{r.prices.mean():>11,.2f}{r.penalties.mean():>11,.3f}" for r in found)
        print(f"{each:<14}{''.join(means)}")
    if not arguments.greedy and settings.distribution == "empirical":
        print(_guarantee(fitted, len(training)))
    if arguments.out:
        save_tree(fitted, arguments.out, training)
        print(f"The policy is in {arguments.out}.")

    write_whole(
        drawing, draw_tree(chart, heading, f"{remark} {UNAVAILABLE}", arguments.draw.suffix)
    )
    print(f"The flowchart is in {arguments.draw}.")


def _inputs(arguments: argparse.Namespace) -> tuple[Dataset, ExactTreeSettings, list[str]]:
    if arguments.seed < 0:
        raise InputError("--seed must be 0 or more")
    given = {name: value for name, value in vars(arguments).items() if value is not None}
    spec = DatasetSpec(**{name: given[name] for name in DatasetSpec.model_fields.keys() & given})
    chosen = {name: given[name] for name in ExactTreeSettings.model_fields.keys() & given}
    chosen["prices"] = {None: "auto", True: "counted", False: "bounded"}[arguments.count_prices]
    settings = ExactTreeSettings.model_validate({"max_states": MAX_TREE_STATES} | chosen)
    with tempfile.TemporaryDirectory() as downloads:
        dataset, notes = load_dataset(spec, arguments.seed, Path(), Path(downloads))
    if dataset.schema.numbers:
        raise InputError(
            f"column {dataset.schema.label!r} is a number, and an exact tree decides a class. "
            "Group its values into classes, or train with `afa init` and `afa run`"
        )
    if not dataset.schema.columns:
        raise InputError("Exact trees are for tables. Use `afa init` for images.")
    return dataset, settings, notes


def _expectation(expected: Expectation, penalised: bool) -> str:
    penalty = f" and a penalty of {with_interval(expected.penalty, 2)}" * penalised
    return f"On new cases, expect an error of {with_interval(expected.error)}{penalty}."


def _unshown_rules(schema: Schema) -> str:
    """The search knows no rule, so whoever follows the tree by hand has to be told of them."""
    rules = [f"{one.feature} requires {one.column or one.required}." for one in schema.requirements]
    if not (rules := rules + rules_in_words(schema)):
        return ""
    return (
        " Warning: that is with the price list's rules, which the saved policy keeps and the tree "
        f"does not show: {' '.join(rules)} For a chart that keeps them, use `afa protocol`."
    )


def _method(tree: TableTree, expected: Expectation, settings: ExactTreeSettings) -> str:
    if not (settings.cross_validated and isinstance(tree.model, Blend)):
        return f"That is measured on {expected.cases:,} validation rows, which the tree never saw."
    return (
        f"That is cross-validated on {expected.cases:,} rows. They chose {tree.smoothing:g} as "
        f"the smoothing and {tree.model.shrinkage:.0%} shrinkage towards naive Bayes."
    )


def _guarantee(tree: TableTree, rows: int) -> str:
    schema, model = tree.bins.schema, tree.model
    try:
        cases = pac_sample_size(
            features=len(model.sizes),
            outcomes=int(model.sizes.max()),
            depth=schema.most_steps + int(schema.price_list.free.sum()),
            classes=model.classes,
            largest_cost=1,
            epsilon=PAC_EPSILON,
            delta=PAC_DELTA,
        )
    except TooLargeError:
        return "No PAC bound is of use at this depth: judge the tree by the test rows."
    return (
        f"PAC bound: {cases:.2g} complete cases would put an unsmoothed tree within "
        f"{PAC_EPSILON:.0%} of the largest cost\nfrom the true optimum, with probability "
        f"{1 - PAC_DELTA:.0%}. There are {rows:,} training rows."
    )
