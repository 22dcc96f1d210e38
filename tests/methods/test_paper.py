"""The paper's controls, what is shown of its rankings, and the parameters that ship for it."""

import json
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
import torch

from afa import graph
from afa.metrics.rankings import RankingSummary
from afa.models.cross_fitting import Candidate
from afa.models.training import Run
from afa.selectors.lists import FixedOrder
from afa.selectors.rankings import Rankings
from afa.steps import ablation
from afa.steps.ranking_summary import summarise
from afa.steps.sequences import StepMaker
from pipeline.report import fill, plots
from pipeline.report.paper import PUBLISHED, Paper, poster_rows
from pipeline.workspace.cell import Cell
from pipeline.workspace.params import Params, load_params, parse_yaml, validate_params
from tests import toy

SHIPPED = sorted((Path(__file__).parents[2] / "examples/paper").glob("*.yaml"))
CONTROLS = [spec.name for spec in graph.ABLATION]


def test_a_default_run_trains_no_control():
    assert not graph.wanted(graph.ABLATION, toy.gated().schema, toy.settings({}))


def test_each_control_differs_from_stage_2_in_one_thing(monkeypatch):
    updates, orders, step, first = [], [], torch.optim.AdamW.step, ablation.train_stage1

    def noting(dataset, classifier, sequences, *others):
        orders.append(len(np.unique(sequences.train.bought, axis=0)))
        return first(dataset, classifier, sequences, *others)

    monkeypatch.setattr(torch.optim.AdamW, "step", lambda self: updates.append(step(self)))
    monkeypatch.setattr(ablation, "train_stage1", noting)
    stage2 = {"ablation": True, "tables": {"epochs": 3, "max_updates": 15}}
    settings = toy.settings(toy.TINY | {"stage2": stage2, "sequences": {"opening": 1}})
    dataset, run, results, counts = toy.gated(), Run(), {}, {}
    for one in graph.needed_for(["stage2", *CONTROLS]):
        updates.clear()
        results[one.name] = graph.run_step(one, dataset, results, settings, run)
        counts[one.name] = len(updates)

    both = counts["stage1"] + counts["stage2"]
    assert counts["stage2_random"] == counts["stage2_global"] == both
    assert both <= counts["stage1_long"] < both + counts["stage1"]
    assert orders[1:] == [4 * 3, 1]  # every pair of the other features, and one
    assert all(results[name].selector.opening == results["sequences"].opening for name in CONTROLS)
    assert len(run.by_products) == 1 and len(run.histories["stage2"]) == 3


@pytest.mark.parametrize(("penalties", "opens"), [(None, True), (((0, 100), (300, 0)), False)])
def test_there_is_no_opening_where_the_aim_is_price_plus_penalty(penalties, opens):
    dataset, steps = toy.gated(), graph.needed_for(["sequences"])
    dataset = replace(dataset, schema=replace(dataset.schema, priced=True, penalties=penalties))
    results = graph.run_steps(dataset, toy.settings(toy.TINY), Run(), steps)
    assert bool(results["sequences"].opening) == opens


def test_the_student_follows_its_teacher_and_is_judged_by_what_has_not_seen_validation():
    dataset = toy.gated()
    settings = toy.settings(toy.TINY | {"student": {"tables": {"max_updates": 40}}})
    results = graph.run_steps(dataset, settings, Run(), graph.needed_for(["stage2"]))
    unseen, final = (
        Candidate(dataset.schema, FixedOrder(order), results[name].predictor)
        for order, name in (([4, 0, 2], "stage1"), ([4, 0, 1], "stage2"))
    )
    results["refined"] = unseen.refitted(final)
    student = graph.run_step(graph.STUDENT, dataset, results, settings, Run())
    for own, teacher in ((student.out_of_fold(), unseen), (student, final)):
        assert own.predictor is teacher.predictor
        assert (own.run(dataset.test).order == teacher.selector.order).mean() > 0.95


def test_there_is_no_student_without_a_teacher():
    given = {"stage2": None}
    assert graph.run_steps(toy.gated(), toy.settings({}), Run(), [graph.STUDENT], given) == given


def summary_of(dataset, importance_of):
    cases = dataset.development
    rankings = Rankings.of(dataset.schema, cases, importance_of(cases))
    maker, order = StepMaker(dataset.schema, rankings, [], 3), FixedOrder([1, 2, 3, 4])
    return summarise(dataset, maker, {"stage2": order}, dataset.validation), rankings


def by_label(cases):
    return np.float32([[0, 1, 2, 8, 4, 0], [0, 1, 2, 4, 8, 0], [9] * 6])[cases.labels]


def test_the_summary_tells_classes_apart_and_leaves_out_one_of_few_patients():
    dataset = toy.gated(branches=5)
    labels = np.where(np.arange(len(dataset.train)) < 4, 2, dataset.train.labels)
    schema = replace(dataset.schema, classes=("no", "yes", "rare"))
    dataset = replace(dataset, schema=schema, train=replace(dataset.train, labels=labels))
    summary, rankings = summary_of(dataset, by_label)
    third = summary.features.index("x3")
    assert {name: shares[third] for name, shares in summary.by_class.items()} == pytest.approx(
        {"no": 8 / 15, "yes": 4 / 15}
    )
    tops = [set(order[:2]) for order in rankings.order[: len(labels)]]
    pairs = [
        (a == b, len(x & y) / 2)
        for (a, x), (b, y) in combinations(zip(labels, tops, strict=True), 2)
    ]
    for kind, same in (("same", True), ("different", False)):
        assert summary.shared[kind] == pytest.approx(np.mean([s for k, s in pairs if k == same]))
    walk = summary.walks["stage2"]
    assert (walk.bought, walk.remaining) == (["x1", "x2", "x3"], [3, 2, 1])
    assert walk.targets == summary.walks["stage1"].bought[:1] * 3
    assert summary.hit_rates["stage2"] == {1: 0, 2: 0, 3: (dataset.validation.labels == 0).mean()}


def test_the_report_draws_the_summary_and_keeps_names_as_text(tmp_path):
    summary, _ = summary_of(toy.clinic(), lambda cases: np.abs(cases.values[:, [0] * 6]))
    assert summary.walks["stage1"].remaining[:2] == pytest.approx([44.8, 44.7])
    assert "age" not in summary.features  # it is free
    cell = Cell(tmp_path, None, "ward", 0)
    (cell.folder / "stage2").mkdir(parents=True)
    summary.opening = ["<b>"]
    (cell.folder / "stage2/summary.json").write_text(summary.model_dump_json())
    assert RankingSummary.load(cell.folder) == summary
    with plots.report_style():
        page = fill(
            "paper.html",
            chapter={"paper": Paper([cell])},
            words={"things": "tests", "schema": toy.clinic().schema},
            plots=plots,
        )
    assert page.count("<figure>") == 5 and "&lt;b&gt;" in page


@pytest.mark.parametrize(("changes", "published"), [({}, 0.952), ({"budget": 5}, None)])
def test_the_posters_rows_pair_the_seeds_and_quote_only_the_same_problem(
    tmp_path, changes, published
):
    params = validate_params({"datasets": {"spam": {"preset": "spambase", **changes}}})
    cells = [Cell(tmp_path, params, "spam", seed) for seed in (0, 1)]
    for cell, score in zip(cells, (0.5, 0.9), strict=True):
        scores = dict.fromkeys(["stage1", *CONTROLS], score) | {"stage2": score + 0.05}
        cell.folder.mkdir(parents=True)
        methods = {name: {"mean_score": value} for name, value in scores.items()}
        (cell.folder / "metrics.json").write_text(json.dumps({"methods": methods}))
    row = poster_rows(cells)["stage1_long"]
    assert (row["mean_score"], row["mean_score_sd"]) == pytest.approx((0.7, 0.08**0.5))
    assert (row["stage2_lead"], row["stage2_lead_sd"]) == pytest.approx((0.05, 0))
    assert (row["seeds_behind"], row.get("published")) == (2, published)


def test_the_shipped_parameters_cover_the_poster_and_hold_all_that_dvc_names():
    presets = set()
    for path in SHIPPED:
        params = load_params(path)
        presets |= {spec.preset for spec in params.datasets.values()}
        assert params.stage2.ablation
        assert parse_yaml(path.read_bytes(), path.name).keys() == Params.model_fields.keys()
    assert presets == PUBLISHED.keys()
