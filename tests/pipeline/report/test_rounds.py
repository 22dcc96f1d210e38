from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from afa.choosing.selection import BY_HAND
from afa.core.trace import Trace
from afa.metrics.behaviour import common_paths, purchases
from afa.stopping.fitting import with_rounds
from afa.stopping.rounds import AllAtOnce
from pipeline.report.page import Chapter
from tests.evaluation.handmade import evaluate, methods, routed
from tests.pipeline.report.test_report import page_of


@pytest.mark.parametrize("penalties", [((0, 200), (200, 0)), None])
@pytest.mark.slow
def test_the_report_sets_rounds_beside_a_panel_and_a_two_step_list(tmp_path, penalties):
    dataset = routed(400, penalties=penalties)
    schema = replace(dataset.schema, rounds=2, minutes=(5, 60, 60, 0, 0))
    dataset = replace(dataset, schema=schema)
    contenders = {
        name: with_rounds(method, dataset, 2, 0, stops=name != "fixed_list")
        for name, method in methods(schema).items()
    }
    evaluation = evaluate(
        dataset, tmp_path, contenders, derived=BY_HAND if penalties else BY_HAND[:2]
    )
    panel, two_steps, one, two, *_ = rows = evaluation.by_rounds
    assert [row.most_rounds for row in rows] == [1, 2, 1, 2, 3, None]
    assert [row for row in rows if row.chosen] == [two]
    assert two.figures.items() >= evaluation.policy.figures.items()
    assert {"left", "right"} <= set(panel.steps[0]) and len(two_steps.steps) == 2
    spent = [row.figures["mean_spend"].value for row in (two, one, panel)]
    assert spent[0] < 0.8 * min(spent[1:]) and two.rounds > 1.9
    assert panel.figures["minutes"].value == 60 < two.figures["minutes"].value

    traces = pl.read_parquet(tmp_path / "traces.parquet")
    most = dict(traces.group_by("method").agg(pl.max("round")).iter_rows())
    assert (most["stage2"], most["fixed_list"]) == (2, 1)
    page = page_of(Chapter("clinic", {0: evaluation}))
    assert "Up to 2 rounds" in page and "60 min" in page and "Fixed panel" in page
    gap = two.row_vs_fewer["mean_spend"]
    assert gap.value == pytest.approx(spent[0] - spent[1]) and gap.high < 0
    assert "Unlimited rounds" not in page  # two rounds are all that this problem needs


def test_a_round_is_a_set_in_paths_and_one_step_in_purchases():
    dataset = routed(10)
    schema, cases = replace(dataset.schema, rounds=2), dataset.test
    order = np.array([[0, 3, 1], [3, 0, 1]] * 5)
    trace = Trace(order, np.ones((10, 4)), np.full((10, 4, 2), 0.5), rounds=order * 0 + [1, 1, 2])
    method = methods(schema)["stage2"].stopping(rounds=AllAtOnce(schema, 2))
    (path,), count = common_paths(method, cases, trace)
    assert (count, path.features, path.rounds) == (1, ["route", "noise", "left"], [1, 1, 2])
    assert purchases(schema, trace).shares == [[1, 0], [1, 0], [0, 1]]


def test_without_rounds_each_purchase_is_one_and_there_is_no_table(tmp_path):
    assert evaluate(routed(50), tmp_path).by_rounds == []
    traces = pl.read_parquet(tmp_path / "traces.parquet")
    np.testing.assert_array_equal(traces["round"], traces["step"])
