import re
import shutil
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

from afa.core.prices import Feature
from afa.metrics.intervals import Interval
from pipeline.report.evidence import Evidence
from pipeline.report.page import Chapter
from pipeline.report.summary import summary
from tests.evaluation.handmade import evaluate, routed
from tests.pipeline.report.test_report import page_of

PENALTIES = ((0, 500), (900, 0))


@pytest.fixture(scope="module")
def evaluation(tmp_path_factory):
    return evaluate(routed(300, penalties=PENALTIES), tmp_path_factory.mktemp("traces"))


def test_the_opening_gives_the_saving_and_the_terms_behind_it(evaluation):
    words, rows = Evidence(evaluation), evaluation.rows
    spent = [rows[name].figures["mean_spend"].value for name in ("all_features", evaluation.chosen)]
    assert words.adopts and f"saves {spent[0] - spent[1]:.2f} per patient" in words.opening()[0]
    terms = " ".join(words.terms().values())
    assert all(
        part in terms for part in ("left 10", "blood 2.1", "27.2", "900 for deciding “well”")
    )


def test_a_run_ends_on_the_advice_and_what_to_try_next(evaluation, tmp_path):
    problem = replace(evaluation.problem, classes=("well", "ill\x1b[2J"))
    cell = SimpleNamespace(name="clinic", seed=3, folder=tmp_path / "my ward")
    cell.folder.mkdir()
    evaluation.model_copy(update={"problem": problem}).write_details(
        cell.folder / "evaluation.json"
    )
    params = SimpleNamespace(seeds=[3])
    said = summary(SimpleNamespace(cells=lambda: [cell], params=params, data=tmp_path))
    assert "clinic: Adopt" in said and "“ill [2J”" in " ".join(said.split())
    assert f"afa serve '{cell.folder / 'policy'}'" in said and "report.html" in said


def test_tests_that_tell_nothing_on_test_cases_are_not_recommended(evaluation, tmp_path):
    dataset = routed(300, penalties=PENALTIES)
    shuffled = replace(dataset.test, labels=np.roll(dataset.test.labels, 1))
    found = evaluate(replace(dataset, test=shuffled), tmp_path)
    assert found.chosen == evaluation.chosen
    words = Evidence(found)
    assert not words.adopts and "no tests" in words.headline and "costs 27.20" in words.opening()[0]


def test_a_gain_within_noise_is_no_recommendation(evaluation):
    unsure = evaluation.model_copy(update={"gain_over_nothing": Interval(5, -1, 11)})
    assert not Evidence(unsure).adopts


def test_a_target_that_is_met_more_cheaply_without_tests_is_no_recommendation(evaluation):
    problem = replace(evaluation.problem, sensitivity=0.9)
    aimed = evaluation.model_copy(update={"problem": problem}, deep=True)
    nothing = aimed.rows["no_purchase"]
    nothing.policy_vs_row["mean_cost"] = Interval(23, -5, 51)
    for caught, adopts in ((0.85, True), (0.92, False)):
        nothing.figures["sensitivity"] = Interval(caught, 0.8, 0.97)
        assert Evidence(aimed).adopts == adopts


def test_an_adaptive_policy_is_adopted_but_not_claimed_to_beat_the_list(evaluation):
    unclear = evaluation.adapting.model_copy(update={"verdict": "unclear", "reason": "few_cases"})
    words = Evidence(evaluation.model_copy(update={"adapting": unclear, "chosen": "stage2"}))
    assert words.adopts and not words.warnings()
    assert "not shown to beat" in " ".join(words.why())


def test_it_says_who_gets_no_tests(tmp_path):
    dataset = routed(300, penalties=PENALTIES)
    dataset.test.values[:60, :5] = np.nan  # nothing can be had for these
    labels = dataset.test.labels
    said = Evidence(evaluate(dataset, tmp_path)).terms()["Who gets no tests"]
    assert said.startswith("20.0%") and f"{labels[:60].sum() / labels.sum():.1%}" in said


def test_it_states_the_rules_and_how_often_they_alert(tmp_path):
    dataset = routed(300, penalties=PENALTIES)
    *others, age = dataset.schema.columns
    schema = replace(
        dataset.schema, columns=(*others, replace(age, critical_high=69.5)), always=("route",)
    )
    words = Evidence(evaluate(replace(dataset, schema=schema), tmp_path))
    terms, old = words.terms(), (dataset.test.values[:, 5] > 69.5).mean()
    assert "route" in terms["Rules"] and "69.5" in terms["Rules"]
    alerts = words.policy.figures["alerts"].value
    assert old <= alerts < old + 0.03  # a few are far out
    assert f"{alerts:.1%}" in terms["Alerts"]
    least = words.first_rows()[-1]
    assert "mandatory" in least.title and least.figures["mean_spend"].value == pytest.approx(0.1)


def test_long_terms_move_off_the_page_to_sign(evaluation, monkeypatch):
    features = [Feature(f"assay {n}", (f"assay {n}",), 7.5 + n) for n in range(30)]
    long = replace(
        evaluation.problem,
        features=features,
        always=[f"rule {n}" for n in range(9)],
        penalties=[[775, 776], [777, 778]],
    )
    monkeypatch.setattr("pipeline.report.recommendation.MOST_PENALTIES", 3)
    html = page_of(Chapter("clinic", {0: evaluation.model_copy(update={"problem": long})}))
    assert all(
        html.index(part) > html.index("Signature") for part in ("assay 29", "rule 8", "778 for")
    )


@pytest.mark.slow
def test_the_page_to_sign_is_one_sheet_and_nothing_is_cut_off(evaluation, tmp_path):
    html = page_of(Chapter("clinic", {0: evaluation}, policy_id="0123abcd"))
    assert not re.search(r"\bsaved\b", html, re.IGNORECASE)  # beside savings it would mislead
    overflow = "[...document.querySelectorAll('html, section, .scroll')].some(e => e.scrollWidth > e.clientWidth)"  # noqa: E501
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.set_content(html)
        for media, width in (("screen", 360), ("print", 688)):  # A4, less its margins
            page.emulate_media(media=media)
            page.set_viewport_size({"width": width, "height": 700})
            assert not page.evaluate(overflow)
        assert page.locator(".signing").evaluate("e => e.offsetTop + e.offsetHeight") < 1016
        assert "0123abcd" in page.inner_text(".signing")
        assert page.locator(".answer td").nth(1).get_attribute("data-label") == "Spend per patient"
