"""What afa states from records with gaps, against what its policy does on complete rows.

python -m benchmarks.in_use --seeds 0 --work DIR
"""

import json
from collections.abc import Callable
from dataclasses import astuple, replace
from functools import partial
from pathlib import Path

import numpy as np

from afa.core.dataset import Cases, Dataset
from afa.core.method import Method
from afa.metrics.measure import Decided, Figures, measure, run_policy
from afa.metrics.pooling import pooled
from afa.metrics.support import support_of
from afa.models.tables.filling import filled, with_gaps_filled
from afa.storage.parts import load_part, save_part
from benchmarks.cells import Cell, print_table, run_parts, verdict
from benchmarks.habits import HABITS, emergency, emergency_cases, with_gaps
from benchmarks.problems import PROBLEMS, preset, with_penalties

FRESH_CASES = 20_000
RECORDS_PER_POLICY = 5  # further sets of test records, for the intervals
KEYS = ("mean_spend", "sensitivity", "specificity", "mean_cost")
SPAM_PENALTIES = np.array([[0.0, 200], [200, 0]])

TABLES: dict[str, Callable[[Path, int], Dataset]] = {
    "emergency": emergency,
    "thyroid": PROBLEMS["thyroid"].load,
    "heart": PROBLEMS["heart"].load,
    "spambase": lambda work, seed: with_penalties(preset("spambase", work, seed), SPAM_PENALTIES),
}


def _policies(folder: Path, dataset: Dataset, seed: int) -> tuple[Method, Method]:
    """The one that would be saved, and `refined`, whose cost owes nothing to the choice."""
    if not (folder / "refined").exists():
        choice = Cell(folder, dataset, seed).choice
        save_part(choice.limited(choice.chosen), folder / "saved")
        save_part(choice.limited("refined"), folder / "refined")
    saved, refined = (load_part(folder / n, dataset.schema, Method) for n in ("saved", "refined"))
    return saved, refined


def _figures(policy: Method, cases: Cases) -> tuple[Figures, float]:
    """With the mean stated risk. Every class but the commonest counts as ill."""
    well = int(np.bincount(cases.labels).argmax()) if len(policy.schema.classes) > 2 else 0
    binary = replace(policy.schema, classes=(0, 1), positive=1, penalties=None)

    def of(found: Decided) -> tuple[Figures, float]:
        risks = 1 - found.probabilities[:, well]
        ill = replace(
            found,
            schema=binary,
            labels=(found.labels != well).astype(np.int64),
            decisions=(found.decisions != well).astype(np.int64),
            probabilities=np.column_stack([1 - risks, risks]),
        )
        return measure(found).figures | measure(ill).figures, float(risks.mean())

    figures, risks = zip(
        *(of(run_policy(policy, policy.budget, d)) for d in cases.draws), strict=True
    )
    return pooled(figures), float(np.mean(risks))


def _run(name: str, habit: str, work: Path, seed: int) -> dict:
    folder = work / name / f"seed-{seed}"
    if (kept := folder / f"{habit}.json").exists():
        return json.loads(kept.read_text())
    complete = TABLES[name](work, seed)
    random = np.random.default_rng([seed, 1])
    in_use = emergency_cases(FRESH_CASES, random) if name == "emergency" else complete.test
    references = _policies(folder / "complete", complete, seed)
    records = with_gaps_filled(with_gaps(complete, habit, seed), seed)
    policy, refined = _policies(folder / habit, records, seed)
    (truth, true_risk), (stated, risk) = _figures(policy, in_use), _figures(policy, records.test)

    # As `afa evaluate` would judge it, on other gaps; for generated cases, in other cases too.
    others, withheld = [], []
    for again in range(1, RECORDS_PER_POLICY + 1):
        table = emergency(work, 1000 * again + seed) if name == "emergency" else complete
        gappy = with_gaps(table, habit, 1000 * again + seed)
        cases = filled(gappy.schema, gappy.test)
        others.append(_figures(policy, cases))
        withheld.append(bool((support := support_of(policy, cases)) and support.withheld))
    support = support_of(policy, records.test, records.train)
    found = {
        "truth": {key: truth[key].value for key in KEYS} | {"risk": true_risk},
        "stated": [
            {key: astuple(figures[key]) for key in KEYS} | {"risk": [mean]}
            for figures, mean in [(stated, risk), *others]
        ],
        "withheld": [bool(support and support.withheld), *withheld],
        "held": support.held if support else 1.0,
        "costs": [
            [run_policy(method, method.budget, in_use).costs.mean() for method in pair]
            for pair in zip((policy, refined), references, strict=True)
        ],
    }
    kept.write_text(json.dumps(found))
    return found


def _table(name: str, work: Path, seeds: list[int]) -> None:
    rows, covered, withheld = [], [], []
    for habit in HABITS:
        runs = [_run(name, habit, work, seed) for seed in seeds]
        true = {key: np.mean([run["truth"][key] for run in runs]) for key in (*KEYS, "risk")}
        stated = {key: np.mean([run["stated"][0][key][0] for run in runs]) for key in true}
        often = {key: np.mean([s[key][0] for run in runs for s in run["stated"]]) for key in true}
        cells = [
            " / ".join(f"{scale * found[key]:.1f}" for found in (stated, often, true))
            for key, scale in [
                ("mean_spend", 1),
                ("sensitivity", 100),
                ("specificity", 100),
                ("risk", 100),
            ]
        ]
        cells += [
            f"{own:.1f} / {full:.1f} ({own / full - 1:+.0%}, {verdict(own <= 1.12 * full)})"
            for own, full in np.mean([run["costs"] for run in runs], axis=0)
        ]
        rows.append([habit, f"{np.mean([run['held'] for run in runs]):.0%}", *cells])
        withheld += [one for run in runs for one in run["withheld"]]
        covered += [
            [one[key][1] <= run["truth"][key] <= one[key][2] for key in KEYS]
            for run in runs
            for one in run["stated"]
        ]
    header = ["Habit", "Orders held", "Spend", "Sensitivity", "Specificity", "Mean risk"]
    title = f"{name}: stated by the run / by all {1 + RECORDS_PER_POLICY} records / true"
    print_table(title, [*header, "Saved: cost in use / from complete rows", "`refined`"], rows)
    shares = ", ".join(f"{k} {s:.0%}" for k, s in zip(KEYS, np.mean(covered, axis=0), strict=True))
    print(f"\nOf {len(covered)} intervals each, these held the truth: {shares}.")
    print(f"The claim was withheld in {sum(withheld)}.")


def _part(name: str) -> Callable[[Path, list[int]], None]:
    part = partial(_table, name)
    part.__name__ = name
    return part


if __name__ == "__main__":
    run_parts(__doc__, [_part(name) for name in TABLES])
