"""Targets of the broad benchmark that are no score: finding Syn's features, and batches' speed.

python -m benchmarks.outside --work DIR [--parts relevant batches]

It shares the work folder of `benchmarks.broad`.
"""

import time
from pathlib import Path

import numpy as np

from benchmarks.cells import print_table, run_parts, verdict
from benchmarks.problems import PROBLEMS, SYN

RELEVANT = {"A": [0, 1, 10], "B": [2, 3, 4, 5, 10], "C": [6, 7, 8, 9, 10]}
SEFA, WITHIN = {"syn1": 4.02, "syn2": 4.10, "syn3": 5.08}, 0.03
BATCH, CASES_PER_SECOND = 20_000, 10_000


def relevant(work: Path, seeds: list[int]) -> None:
    rows = []
    for name, logits in SYN.items():
        cell = PROBLEMS[name].cell(work, seeds[0])
        test, chosen = cell.dataset.test, cell.choice.chosen
        steps = cell.choice.candidate(chosen).run(test).order.argsort(axis=1) + 1
        last = (steps[:, RELEVANT[logit]].max(axis=1) for logit in logits)
        found = np.where(test.values[:, 10] < 0, *last).mean()
        met = verdict(found <= SEFA[name] + WITHIN)
        rows.append([name, chosen, f"{found:.2f}", f"{SEFA[name]:.2f}", met])
    print_table("Purchases until all relevant features are in", ["", "saved", "", "SEFA", ""], rows)


def batches(work: Path, seeds: list[int]) -> None:
    rows = []
    for name in ("spambase", "metabric", "letter", "thyroid"):
        cell = PROBLEMS[name].cell(work, seeds[0])
        method, test = cell.choice.limited("refined"), cell.dataset.test
        cases, start = test[np.resize(np.arange(len(test)), BATCH)], time.process_time()
        purchases = method.run(cases).lengths.mean()
        rate = BATCH / (time.process_time() - start)
        rows.append([name, f"{purchases:.1f}", f"{rate:,.0f}", verdict(rate >= CASES_PER_SECOND)])
    print_table("`refined` under its limits", ["", "purchases", "cases per CPU-s", ""], rows)


if __name__ == "__main__":
    run_parts(__doc__, [relevant, batches])
