"""`afa budgeted tree`: the optimal tree for a table, beside the greedy one."""

import argparse
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from afa.core.errors import InputError
from pipeline.commands.budgeted_files import checked_drawing, save_tree
from pipeline.system.outputs import keep_private, write_whole

if TYPE_CHECKING:
    from afa.budgeted.settings import ExactTreeSettings
    from afa.budgeted.trees.table_tree import TableTree
    from afa.budgeted.trees.training import Expectation
    from afa.core.dataset import Dataset

PAC_EPSILON = PAC_DELTA = 0.05


def add_arguments(parser: argparse.ArgumentParser) -> None:
    source, add = parser.add_mutually_exclusive_group(required=True), parser.add_argument
    source.add_argument("--data", metavar="PATH", help="your table")
    source.add_argument("--dataset", metavar="NAME", dest="preset", help="a preset")
    add("--label", metavar="COLUMN", help="the column to predict")
    add("--budget", metavar="N", type=float, help="the most that one case may cost")
    add("--prices", metavar="FILE", help="with column, price, panel, group, group_fee")
    add("--penalties", metavar="FILE", help="with true, decided, penalty")
    add("--ignore", metavar="COLUMN", nargs="+", action="extend", default=[])
    add("--group", metavar="COLUMN", help="rows that agree in it share a split")
    add("--encoding", metavar="NAME", help="of text files that are not Unicode or Western")
    add("--allow", metavar="COLUMN", nargs="+", action="extend", help="use it as it is")
    add("--distribution", choices=["empirical", "naive_bayes"], help="default: empirical")
    add(
        "--count-prices",
        action=argparse.BooleanOptionalAction,
        help="minimise price plus penalty; by default only with --penalties",
    )
    add("--bins", metavar="N", type=int, help="ranges of a numeric column (default: 3)")
    add(
        "--smoothing",
        metavar="N",
        type=float,
        help="imaginary cases in each leaf; by default cross-validation regularises the tree",
    )
    add("--greedy", action="store_true", help="only the greedy tree, which needs no large search")
    add("--max-states", metavar="N", type=int, help="a larger search is refused")
    add("--seed", type=int, default=0, help="of the split")
    add("--draw", metavar="FILE", type=Path, default="tree.svg", help="svg, pdf or png (tree.svg)")
    add("--out", metavar="DIR", type=Path, help="save the tree as a policy")


def run(arguments: argparse.Namespace) -> None:
    from afa.budgeted.trees.flowchart import as_text, flowchart, money, row_evidence
    from afa.budgeted.trees.solving import grow_tree
    from afa.budgeted.trees.training import fit_with_expectation, results_on
    from afa.storage.policy_folder import checked_policy_folder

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
    remark = _expectation(expected, schema.penalties is not None)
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

    from afa.budgeted.trees.drawing import draw

    write_whole(drawing, draw(chart, heading, remark, arguments.draw.suffix))
    print(f"The flowchart is in {arguments.draw}.")


def _inputs(arguments: argparse.Namespace) -> tuple["Dataset", "ExactTreeSettings", list[str]]:
    import tempfile

    from afa.budgeted.settings import MAX_TREE_STATES, ExactTreeSettings
    from afa.reading.loading import load_dataset
    from afa.reading.spec import DatasetSpec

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


def _expectation(expected: "Expectation", penalised: bool) -> str:
    penalty = f" and a penalty of {expected.penalty.describe(2)}" * penalised
    return f"On new cases, expect an error of {expected.error.describe()}{penalty}."


def _method(tree: "TableTree", expected: "Expectation", settings: "ExactTreeSettings") -> str:
    from afa.budgeted.trees.distributions import Blend

    if not (settings.cross_validated and isinstance(tree.model, Blend)):
        return f"That is measured on {expected.cases:,} validation rows, which the tree never saw."
    return (
        f"That is cross-validated on {expected.cases:,} rows. They chose {tree.smoothing:g} as "
        f"the smoothing and {tree.model.shrinkage:.0%} shrinkage towards naive Bayes."
    )


def _guarantee(tree: "TableTree", rows: int) -> str:
    from afa.budgeted.search import TooLargeError
    from afa.budgeted.trees.solving import pac_sample_size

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
