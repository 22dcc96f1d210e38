"""Real prices: what the saved policy spends on test cases, and how it reads a missing test.

It shares the work folder of `benchmarks.broad`.
"""

import os
from functools import partial
from itertools import permutations
from pathlib import Path

import numpy as np
import polars as pl

import afa
from afa.metrics.results import Row
from afa.metrics.sweeps import outcomes_at
from benchmarks.cells import print_table, run_parts, verdict
from benchmarks.problems import PROBLEMS, Problem, preset
from benchmarks.standings import paired

HEADER = ["", "measured", "target", ""]
PLAIN_THYROID = Problem("thyroid_plain", partial(preset, "thyroid"), 1)
MOST_POINTS_OFF = 3
FTI = 20  # the column that is computed from two others, and has no price


def thyroid_row(title: str, found: Row, most: float | None = None) -> list[str]:
    accuracy, spent = found.figures["accuracy"].value, found.figures["mean_spend"].value
    row = [title, f"{accuracy:.2%} for ${spent:.2f}"]
    if most is None:
        return [*row, "", ""]
    return [*row, f"≥ 99.0% for ≤ ${most}", verdict(accuracy >= 0.99 and spent <= most)]


def thyroid(work: Path, _: list[int]) -> None:
    for title, problem, most in (
        ("at equal quality", PLAIN_THYROID, 25),
        ("at $1,000 an error", PROBLEMS["thyroid"], 26),
    ):
        cell = problem.cell(work, 0)
        choice, evaluator = cell.choice, cell.evaluator
        rows = [
            thyroid_row(f"`{name}`, saved", standing, most)
            if name == choice.chosen
            else thyroid_row(f"`{name}`", standing)
            for name, standing in evaluator.rows().items()
        ]
        stopping, adapting = evaluator.stopping(), evaluator.adapting()
        answers = f"stopping: {stopping.verdict}; adapting: {adapting.verdict}"
        print_table(f"Thyroid {title} ({answers})", HEADER, rows)


def own_thyroid(work: Path, _: list[int]) -> None:
    """The training file as a user's table with a price list, and the official test file."""
    dataset = PROBLEMS["thyroid"].cell(work, 0).dataset
    schema, folder = dataset.schema, Path(os.environ["AFA_DATA"], "thyroid")
    names = [*(column.name for column in schema.columns), schema.label]
    train, test = (
        pl.DataFrame(np.delete(np.loadtxt(folder / f"ann-{part}.data"), FTI, 1), names)
        for part in ("train", "test")
    )
    prices = pl.DataFrame(
        [(f.columns[0], f.price, f.group, f.group_fee or None) for f in schema.features],
        ["column", "price", "group", "group_fee"],
        orient="row",
    )
    errors = [(true, decided, 1000) for true, decided in permutations(schema.classes, 2)]
    penalties = pl.DataFrame(errors, ["true", "decided", "penalty"], orient="row")
    train = train.cast({schema.label: int})
    policy = afa.fit(train, schema.label, prices=prices, penalties=penalties, verbose=False)
    results = policy.predict(test)
    wrong = (results["decision"] != test[schema.label]).to_numpy()
    cost = float(np.mean(results["spent"].to_numpy() + 1000 * wrong))
    row = [
        f"`{policy.name}`",
        f"${cost:.2f}, {wrong.mean():.2%} wrong",
        "≤ $33",
        verdict(cost <= 33),
    ]
    print_table("Thyroid as a user's own table: price plus penalty", HEADER, [row])


def heart(work: Path, seeds: list[int]) -> None:
    cells, costs = PROBLEMS["heart"].cells(work, seeds), []
    for cell in cells:
        choice, schema, test = cell.choice, cell.dataset.schema, cell.dataset.test
        compared = choice.chosen, "fixed_list"
        outcomes = [outcomes_at(choice.candidate(name), test, [schema.budget]) for name in compared]
        costs.append([*(one.costs[:, 0] for one in outcomes), cell.evaluator.everything[0].costs])
    policy, fixed, everything = np.concatenate(costs, axis=1)
    saving, gap = 1 - policy.mean() / everything.mean(), paired(cells, policy - fixed)
    rows = [
        [f"saved ({', '.join(c.choice.chosen for c in cells)})", f"${policy.mean():.0f}", "", ""],
        ["ordering everything", f"${everything.mean():.0f}", "", ""],
        ["saving on ordering everything", f"{saving:.0%}", "≥ 20%", verdict(saving >= 0.2)],
        [
            "saved − fixed list",
            f"{gap.value:+.0f} [{gap.low:+.0f}, {gap.high:+.0f}]",
            "not above 0",
            verdict(gap.low <= 0),
        ],
    ]
    print_table("Heart: mean price plus penalty", HEADER, rows)


def absence(work: Path, _: list[int]) -> None:
    cell = PROBLEMS["support2"].cell(work, 0)
    choice, test = cell.choice, cell.dataset.test
    column = [column.name for column in cell.dataset.schema.columns].index("adlp")
    without = test[np.isnan(test.values[:, column])]
    observed, rows = without.labels.mean(), []
    for name in ("fixed_list", "stopped_list", "refined"):
        predicted = choice.candidate(name).run(without).probabilities[:, -1, 1].mean()
        met = verdict(100 * abs(predicted - observed) <= MOST_POINTS_OFF)
        title = f"`{name}`, saved" if name == choice.chosen else f"`{name}`"
        rows.append([title, f"{predicted:.1%}", f"within {MOST_POINTS_OFF} points", met])
    print_table(f"support2 without `adlp`: predicted deaths; {observed:.1%} died", HEADER, rows)


if __name__ == "__main__":
    run_parts(__doc__, [thyroid, own_thyroid, heart, absence])
