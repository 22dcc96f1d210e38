"""How often the verdict and the sensitivity promise are right, on generated tables.

python -m benchmarks.verdicts [--parts no_gain gain sensitivity] [--work DIR]

Each table is trained with the default settings. Finished tables are kept in the work folder.
"""

import json
import shutil
import warnings
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import generated
from benchmarks.cells import Cell, print_table, run_parts, verdict

NEW_CASES = 20_000  # stand for the population, to measure the true sensitivity
TARGET = 0.95


def kept(folder: Path, measure: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    result = folder.with_suffix(".json")
    if not result.exists():
        result.write_text(json.dumps(measure()))
        shutil.rmtree(folder)
    return json.loads(result.read_text())


def answers(work: Path, kind: str, rows: int, seed: int) -> dict[str, Any]:
    folder = work / f"{kind}-{rows}-{seed}"

    def measure() -> dict[str, Any]:
        cell = Cell(folder, generated.problem(kind, seed).dataset(rows), seed)
        names = {"chosen": cell.choice.chosen, "method": cell.choice.adaptive}
        return {"kind": kind, "rows": rows, **names, **cell.evaluator.adapting().model_dump()}

    return kept(folder, measure)


def print_answers(title: str, found: list[dict[str, Any]], target: str, met: bool) -> None:
    rows = []
    for kind in dict.fromkeys(one["kind"] for one in found):
        own = [one for one in found if one["kind"] == kind]
        counts = Counter(one["verdict"] for one in own)
        adaptive = sum(one["chosen"] == one["method"] for one in own)
        figures = len(own), counts["pays"], counts["unclear"], counts["does_not_pay"], adaptive
        rows.append([kind, *map(str, figures)])
    header = ["", "tables", "pays", "unclear", "does not pay", "an adaptive method was saved"]
    print_table(f"{title}; target: {target}, {verdict(met)}", header, rows)


def sizes(least: int, most: int, count: int) -> list[int]:
    return np.geomspace(least, most, count).round().astype(int).tolist()


def no_gain(work: Path, _: list[int]) -> None:
    found = [
        answers(work, kind, rows, seed)
        for seed, rows in enumerate(sizes(100, 5000, 20))
        for kind in ("noise", "additive")
    ]
    pays = sum(one["verdict"] == "pays" for one in found)
    print_answers("Adapting cannot help", found, "pays on at most 2 of 40", pays <= 2)


def gain(work: Path, _: list[int]) -> None:
    found = [answers(work, "gated", rows, seed) for seed, rows in enumerate(sizes(500, 5000, 20))]
    pays = sum(one["verdict"] == "pays" for one in found)
    print_answers(
        "A cheap column says which dear one matters", found, "pays on 18 of 20", pays >= 18
    )


def true_sensitivity(work: Path, rows: int, seed: int) -> dict[str, Any]:
    folder, problem = (
        work / f"sensitivity-{rows}-{seed}",
        generated.problem(("additive", "gated")[seed % 2], seed // 2),
    )

    def measure() -> dict[str, Any]:
        dataset = problem.dataset(rows)
        dataset = replace(dataset, schema=replace(dataset.schema, positive=1, sensitivity=TARGET))
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            choice = Cell(folder, dataset, seed).choice
            method = choice.limited(choice.chosen)
        cases = problem.cases(NEW_CASES, np.random.default_rng([seed, 1]))
        trace = method.run(cases)
        right = method.decide(trace.probabilities[:, -1]) == cases.labels
        assert method.stop.sensitivity is not None
        return {
            "positives": method.stop.sensitivity.positives,
            "sensitivity": right[cases.labels == 1].mean(),
            "specificity": right[cases.labels == 0].mean(),
            "spent": trace.spent[:, -1].mean() / dataset.schema.budget,
        }

    return kept(folder, measure)


def sensitivity(work: Path, _: list[int]) -> None:
    found = [true_sensitivity(work, rows, seed) for seed, rows in enumerate(sizes(800, 4000, 40))]
    held = sum(one["sensitivity"] >= TARGET for one in found)
    large = [one["sensitivity"] for one in found if one["positives"] >= 200]
    rows = [
        ["true sensitivity at least 95%", f"{held} of 40", "≥ 36", verdict(held >= 36)],
        [
            f"its mean over the {len(large)} with 200 or more validation positives",
            f"{np.mean(large):.1%}",
            "< 98%",
            verdict(np.mean(large) < 0.98),
        ],
        ["mean specificity", f"{np.mean([one['specificity'] for one in found]):.1%}", "", ""],
        [
            "mean share of the budget spent",
            f"{np.mean([one['spent'] for one in found]):.0%}",
            "",
            "",
        ],
    ]
    print_table("A sensitivity target of 95%", ["", "measured", "target", ""], rows)


if __name__ == "__main__":
    run_parts(__doc__, [gain, no_gain, sensitivity])
