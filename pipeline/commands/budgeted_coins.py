"""`afa budgeted coins`: the expected regret of each policy, and the best coin to flip now."""

import argparse

from afa.core.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--budget", type=float, required=True, help="to spend on flips")
    add("--coins", type=int, help="how many; by default one for each prior or cost, or else 10")
    add("--priors", nargs="+", metavar="A,B", default=["1,1"], help="Beta priors: one, or one each")
    add("--costs", nargs="+", metavar="N", type=float, default=[1.0], help="one, or one each")
    add("--policies", nargs="+", metavar="NAME", help="by default all, and optimal where it fits")
    add("--trials", type=int, default=2000, help="where regret is simulated (default: 2000)")
    add("--seed", type=int, default=0)
    add("--max-states", type=int, metavar="N", help="a larger optimal search is refused")


def run(arguments: argparse.Namespace) -> None:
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
