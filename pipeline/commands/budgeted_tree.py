"""`afa budgeted tree`: the optimal tree for a table, beside the greedy one."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from afa.core.errors import InputError

if TYPE_CHECKING:
    from afa.budgeted.trees.table_tree import TableTree
    from afa.core.dataset import Cases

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
    add("--distribution", choices=["empirical", "naive_bayes"], help="default: empirical")
    add(
        "--count-prices",
        action=argparse.BooleanOptionalAction,
        help="minimise price plus penalty; by default only with --penalties",
    )
    add("--bins", metavar="N", type=int, help="ranges of a numeric column (default: 3)")
    add("--smoothing", metavar="N", type=float, help="imaginary cases in each leaf (default: 2)")
    add("--greedy", action="store_true", help="only the greedy tree, which needs no large search")
    add("--max-states", metavar="N", type=int, help="a larger search is refused")
    add("--seed", type=int, default=0, help="of the split")
    add("--draw", metavar="FILE", type=Path, default="tree.svg", help="svg, pdf or png (tree.svg)")
    add("--out", metavar="DIR", type=Path, help="save the tree as a policy")


def run(arguments: argparse.Namespace) -> None:
    import tempfile
    from dataclasses import replace

    from afa.budgeted.settings import MAX_TREE_STATES, ExactTreeSettings
    from afa.budgeted.trees.flowchart import as_text, flowchart, money
    from afa.budgeted.trees.solving import grow_tree
    from afa.budgeted.trees.table_tree import fit_table_tree
    from afa.reading.loading import load_dataset
    from afa.reading.spec import DatasetSpec

    if arguments.draw.suffix.lower() not in (".svg", ".pdf", ".png"):
        raise InputError(f"--draw: {arguments.draw} must end in .svg, .pdf or .png")
    if arguments.seed < 0:
        raise InputError("--seed must be 0 or more")
    given = {name: value for name, value in vars(arguments).items() if value is not None}
    spec = DatasetSpec(**{name: given[name] for name in DatasetSpec.model_fields.keys() & given})
    chosen = {name: given[name] for name in ExactTreeSettings.model_fields.keys() & given}
    chosen["prices"] = {None: "auto", True: "counted", False: "bounded"}[arguments.count_prices]
    settings = ExactTreeSettings.model_validate({"max_states": MAX_TREE_STATES} | chosen)
    with tempfile.TemporaryDirectory() as downloads:
        dataset, notes = load_dataset(spec, arguments.seed, Path(), Path(downloads))
        fitted = fit_table_tree(dataset.schema, dataset.train, settings, arguments.greedy)
    trees = {"greedy": fitted}
    if not arguments.greedy:
        trees = {"optimal": fitted, "greedy": replace(fitted, greedy=True)}
    grown = {name: grow_tree(tree.planner) for name, tree in trees.items()}

    name, schema = next(iter(trees)), dataset.schema
    chart = flowchart(grown[name], fitted.bins)
    heading = f"The {name} tree for {schema.label}, at most {money(schema.budget)} a case"
    print(*notes, "", heading, as_text(chart), "", sep="\n")
    loss = "error" if schema.penalties is None else "penalty"
    print(f"{'mean per case':<14}{'expected from training':>26}{'on test rows':>22}")
    print(f"{'':<14}{'price':>15}{loss:>11}{'price':>11}{loss:>11}")
    for each, tree in trees.items():
        price, penalty = _on_cases(tree, dataset.test)
        expected = f"{grown[each].expected_price:>15,.2f}{grown[each].expected_penalty:>11,.3f}"
        print(f"{each:<14}{expected}{price:>11,.2f}{penalty:>11,.3f}")
    if not arguments.greedy and settings.distribution == "empirical":
        print(_guarantee(fitted, len(dataset.train)))
    if arguments.out:
        save_tree(fitted, arguments.out)

    from afa.budgeted.trees.drawing import draw

    draw(chart, heading, arguments.draw)
    print(f"The flowchart is in {arguments.draw}.")


def save_tree(tree: "TableTree", folder: Path) -> None:
    from afa.budgeted.trees.exact_tree import as_method
    from afa.running.policy_folder import write_policy

    write_policy(as_method(tree), "greedy_tree" if tree.greedy else "exact_tree", folder)
    print(f"The policy is in {folder}.")


def _on_cases(tree: "TableTree", cases: "Cases") -> tuple[float, float]:
    """The mean price and penalty, through the acquisition loop."""
    from afa.budgeted.trees.exact_tree import as_method

    method = as_method(tree)
    trace = method.run(cases)
    decisions = method.decide(trace.probabilities[:, -1])
    return trace.spent[:, -1].mean(), tree.problem.penalties[cases.labels, decisions].mean()


def _guarantee(tree: "TableTree", rows: int) -> str:
    from afa.budgeted.limits import TooLargeError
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
