"""`afa budgeted`: exact trees, coins, and a study that buys its own training data."""

import argparse
from pathlib import Path

from afa.core.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    commands = parser.add_subparsers(dest="subcommand", metavar="SUBCOMMAND", required=True)
    for name, add, summary in (
        ("tree", _tree_arguments, "print and draw the best tree within a budget per case"),
        ("coins", _coins_arguments, "compare policies that look for the best coin within a budget"),
        ("next", _next_arguments, "order the tests that a study should run next; take in results"),
    ):
        add(commands.add_parser(name, help=summary, description=summary))


def run(arguments: argparse.Namespace) -> None:
    from pydantic import ValidationError

    if arguments.subcommand == "tree":
        from pipeline.commands.budgeted_tree import run as subcommand
    elif arguments.subcommand == "next":
        from pipeline.commands.budgeted_next import run as subcommand
    else:
        subcommand = _compare_coins
    try:
        subcommand(arguments)
    except ValidationError as error:  # the options are named after the fields that check them
        first = error.errors()[0]
        options = "".join(f"--{str(field).replace('_', '-')}: " for field in first["loc"][:1])
        raise InputError(options + first["msg"].removeprefix("Value error, ")) from error


def _tree_arguments(parser: argparse.ArgumentParser) -> None:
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
    add("--empty", choices=["not_ordered", "unavailable"], help="what an empty cell means")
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


def _next_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("table", metavar="TABLE", type=Path, help="cases with labels and empty cells")
    add("--batch", metavar="N", type=int, help="order a worklist of the next N purchases")
    add("--spend", metavar="N", type=float, help="order a worklist for at most this sum")
    add("--sheet", metavar="FILE", type=Path, help="the worklist's; alone, one of all open orders")
    add("--results", metavar="FILE", type=Path, nargs="+", action="extend", help="filled sheets")
    add("--unavailable", action="store_true", help="the single cell asked for cannot be had")
    add("--draw", metavar="FILE", type=Path, help="the learning curve, as svg, pdf or png")
    add("--finish", action="store_true", help="write the policy now; the study can still go on")
    add("--ledger", metavar="FILE", type=Path, help="default: beside the table, NAME.ledger.json")
    add("--out", metavar="DIR", type=Path, help="the policy; default: beside it, NAME-policy")
    add = parser.add_argument_group("needed once; the ledger remembers them").add_argument
    add("--label", metavar="COLUMN", help="the column to predict")
    add("--prices", metavar="FILE", help="with column, price, panel, group, group_fee")
    add("--learning-budget", metavar="N", type=float, help="to spend on the whole study")
    add("--case-budget", metavar="N", type=float, help="for the policy to spend on one case")
    add = parser.add_argument_group("optional, and remembered too").add_argument
    add("--id", metavar="COLUMN", help="names each case, so that rows may be sorted")
    add("--ignore", metavar="COLUMN", nargs="+", action="extend")
    add("--penalties", metavar="FILE", help="with true, decided, penalty")
    add("--cell-prices", metavar="FILE", help="with case, column, price, where cases differ")
    add("--encoding", metavar="NAME", help="of text files that are not Unicode or Western")
    add("--strategy", metavar="NAME", help="default: randomised_look_ahead")
    add("--bins", metavar="N", type=int, help="ranges of a numeric column (default: 3)")
    add("--depth", metavar="N", type=int, help="purchases to look ahead (default: 10)")
    add("--seed", metavar="N", type=int)


def _coins_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--budget", type=float, required=True, help="to spend on flips")
    add("--coins", type=int, help="how many; by default one for each prior or cost, or else 10")
    add("--priors", nargs="+", metavar="A,B", default=["1,1"], help="Beta priors: one, or one each")
    add("--costs", nargs="+", metavar="N", type=float, default=[1.0], help="one, or one each")
    add("--policies", nargs="+", metavar="NAME", help="by default all, and optimal where it fits")
    add("--trials", type=int, default=2000, help="where regret is simulated (default: 2000)")
    add("--seed", type=int, default=0)
    add("--max-states", type=int, metavar="N", help="a larger optimal search is refused")


def _compare_coins(arguments: argparse.Namespace) -> None:
    from afa.budgeted.coins.game import MAX_COIN_STATES, MAX_COINS, Coins, optimal_flips
    from afa.budgeted.coins.regret import POLICIES, coin_regret
    from afa.budgeted.search import TooLargeError

    priors, costs = [_prior(text) for text in arguments.priors], arguments.costs
    listed = max(len(priors), len(costs))
    count = arguments.coins if arguments.coins is not None else listed if listed > 1 else 10
    if not 1 <= count <= MAX_COINS:
        raise InputError(f"--coins must be between 1 and {MAX_COINS:,}, not {count:,}")
    for option, values in (("--priors", priors), ("--costs", costs)):
        if len(values) not in (1, count):
            raise InputError(f"{option} has {len(values)} values for {count} coins; give 1 or all")
        values *= count // len(values)
    coins = Coins(priors, arguments.budget, costs)

    lines, advice = [f"{'policy':<21}expected regret"], []
    for policy in arguments.policies or POLICIES:
        if policy != "optimal":
            regret = coin_regret(coins, policy, trials=arguments.trials, seed=arguments.seed)
            how = "exact" if regret.exact else f"± {regret.standard_error:.4f}"
            lines.append(f"{policy:<21}{regret.mean:.6f}  {how}")
            continue
        try:
            best = optimal_flips(coins, max_states=arguments.max_states or MAX_COIN_STATES)
        except TooLargeError as error:
            if arguments.policies:
                raise
            advice.append(str(error))
            continue
        lines.append(f"{policy:<21}{best.regret:.6f}  exact")
        if first := " or ".join(str(coin + 1) for coin in best.first_coins):
            advice.append(f"The optimal policy first flips coin {first}, counting from 1.")
    print("\n".join(lines + advice))


def _prior(text: str) -> tuple[float, float]:
    try:
        alpha, beta = map(float, text.split(","))
    except ValueError as error:
        raise InputError(f"--priors: write each as alpha,beta, like 1,10, not {text!r}") from error
    return alpha, beta
