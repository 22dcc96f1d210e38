import json

import numpy as np
import pytest

from afa.budgeted.experiments import table_experiment
from afa.budgeted.learning.strategies import HEURISTICS
from afa.budgeted.settings import BudgetedSettings
from pipeline.report.budgeted import budgeted_figures
from pipeline.stage import run_stage
from pipeline.tracking.runs import budgeted_records
from pipeline.workspace.workspace import Workspace
from tests import toy

SMALL = {
    "experiments": ["coins", "synthetic"],
    "coins": 3,
    "flips": 4,
    "synthetic_trials": 2,
    "purchases": 4,
}


def test_the_stage_is_reproducible_and_feeds_the_report_and_mlflow(tmp_path):
    asked = SMALL | {"experiments": ["coins", "synthetic"]}
    params = {"seeds": [0], "datasets": {"a": {"preset": "breast_cancer"}}, "budgeted": asked}
    (tmp_path / "params.yaml").write_text(json.dumps(params))
    for experiment in ("coins", "synthetic"):
        run_stage(tmp_path, "budgeted", experiment)
    written = (path := tmp_path / "data/budgeted/synthetic.parquet").read_bytes()
    run_stage(tmp_path, "budgeted", "synthetic")
    assert path.read_bytes() == written

    runs = {record.name: record for record in budgeted_records(Workspace(tmp_path))}
    assert len(runs) == 3 * 9 + 2 * 6
    optimal = runs["coins/Beta(1, 1)/optimal"]
    assert optimal.params["flips"] == 4 and optimal.metrics["regret"][0] == (0, pytest.approx(0.25))
    figures = budgeted_figures(Workspace(tmp_path))
    assert len(figures) == 3 + 2


@pytest.mark.parametrize("case_budget", [None, 1])
def test_error_falls_with_money_on_a_table(case_budget):
    values = np.random.default_rng(0).normal(size=(120, 2))
    dataset = toy.split(toy.plain_schema(2, 2), values, values[:, 1] > 0)
    settings = BudgetedSettings(purchases=40, folds=2, depth=2)
    points = table_experiment("toy", dataset, settings, case_budget)
    errors = {(point.policy, point.spent): point.mean for point in points}
    assert {policy for policy, _ in errors} == set(HEURISTICS)
    assert errors["round_robin", 40] < errors["round_robin", 0] - 0.2
    assert all(point.trials == 2 for point in points)
