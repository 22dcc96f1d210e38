from dataclasses import dataclass, replace

import numpy as np
import pytest

from afa.selectors.lists import FixedOrder
from pipeline.report.page import Chapter
from tests.evaluation.handmade import Belief, Router, evaluate, methods, routed
from tests.pipeline.report.test_report import page_of


@dataclass(frozen=True)
class Attentive(Belief):
    reads_absence = True


@dataclass(frozen=True)
class NoiseFirst(Router):
    def score(self, state):
        return super().score(state) + 9 * (np.arange(5) == 3)


def ill_cases_lack(columns, splits=("train", "validation", "test")):
    dataset, random = routed(200), np.random.default_rng(0)
    for cases in (getattr(dataset, split) for split in splits):
        lacks = random.random(len(cases)) < np.where(cases.labels, 0.6, 0.1)
        cases.values[np.ix_(lacks, columns)] = np.nan
    return dataset


def evaluated(dataset, folder, predictor):
    method = replace(
        methods(dataset.schema)["stage2"], selector=NoiseFirst(True), predictor=predictor
    )
    lists = dict.fromkeys(["fixed_list", "stopped_list"], replace(method, selector=FixedOrder([3])))
    evaluation = evaluate(dataset, folder, lists | {"stage2": method})
    assert evaluation.chosen == "stage2"
    return evaluation


@pytest.mark.parametrize(
    ("columns", "predictor", "asked"),
    [
        ([3, 4], Attentive(), ["noise"]),
        ([3], Attentive(), []),  # the panel has another column
        ([3, 4], Belief(), []),
    ],
)
def test_the_report_names_where_absence_matters_and_what_is_asked_for_it(
    tmp_path, columns, predictor, asked
):
    evaluation = evaluated(ill_cases_lack(columns), tmp_path, predictor)
    first = evaluation.absences.columns[0]
    assert len(evaluation.absences.columns) == len(columns) and first.name == "noise"
    assert first.share_without > 0.8 > 0.4 > first.share_with and first.mainly_absence
    assert evaluation.absences.asked_for_it == asked
    page = page_of(Chapter("clinic", {0: evaluation}))
    assert f"{first.share_without:.1%}" in page
    assert ("It asks for noise mainly to learn" in page) == bool(asked)
    assert ("does not take that as evidence" in page) != isinstance(predictor, Attentive)


def test_test_cases_have_no_say_in_what_is_named(tmp_path):
    assert evaluate(ill_cases_lack([3], ["test"]), tmp_path).absences is None
