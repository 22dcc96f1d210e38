import base64
import re
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
from scipy.spatial.distance import pdist

from afa.graph import METHODS
from afa.metrics.behaviour import common_paths
from afa.metrics.formats import PERCENT, SCORE, duration_format
from afa.metrics.intervals import Interval
from pipeline.report.colours import COLOURS
from pipeline.report.evidence import Evidence
from pipeline.report.page import Chapter, render
from pipeline.report.plots import report_style
from tests.evaluation.handmade import evaluate, methods, routed

MARKUP = "<b>$\\x_$ 血"


def page_of(chapter):
    with report_style():
        return render([chapter], [])


def test_report_is_self_contained_repeatable_and_keeps_names_as_text(tmp_path):
    dataset = routed(150, classes=("well", MARKUP))
    first, *others = dataset.schema.features
    schema = replace(dataset.schema, label=MARKUP, features=(replace(first, name=MARKUP), *others))
    contenders = methods(schema) | {"oracle": methods(schema)["stage2"]}
    evaluation = evaluate(replace(dataset, schema=schema), tmp_path, contenders)
    chapter = Chapter("clinic", {0: evaluation, 1: evaluation})
    page = page_of(chapter)

    assert page == page_of(chapter)
    assert "<b>" not in page and "&lt;b&gt;$\\x_$ 血" in page
    assert all(url.startswith(("data:", "#")) for url in re.findall('(?:src|href)="(.*?)"', page))
    plots = [base64.b64decode(data) for data in re.findall('base64,(.*?)"', page)]
    texts = [text for svg in plots for text in ElementTree.fromstring(svg).itertext()]
    assert MARKUP in texts and "oracle (not achievable)" in texts
    assert page.index("Does adapting the order pay? Yes") < page.index('id="methods"')
    assert f"{evaluation.methods['stage2'].mean_score:.4f} ± 0.0000" in page


def test_report_says_when_adapting_does_not_pay(tmp_path):
    dataset = routed(400, penalties=((0, 100), (400, 0)))
    fixed = methods(dataset.schema)["fixed_list"]
    evaluation = evaluate(dataset, tmp_path, {"stage2": fixed})
    page = page_of(Chapter("clinic", {0: evaluation}))
    assert "Does adapting the order pay? No" in page and "Price plus penalty" in page
    assert "Adopt one fixed list" in page and "list is: route, left, right, noise." in page
    assert "from a probability of 20%" in page and "No tests" in page


def test_an_unreachable_target_is_named(tmp_path):
    evaluation = evaluate(routed(100), tmp_path, quality=1.0)
    said = Evidence(evaluation).how_limited()
    assert evaluation.target < 1 and "AUROC 1.000" in said and f"{evaluation.target:.3f}" in said


def test_limits_that_fail_on_test_cases_get_a_warning(tmp_path):
    dataset = routed()
    evaluation = evaluate(dataset, tmp_path)
    assert "--confidence 1" not in "".join(Evidence(evaluation).warnings())
    flipped = replace(dataset, test=replace(dataset.test, labels=1 - dataset.test.labels))
    assert "--confidence 1" in "".join(Evidence(evaluate(flipped, tmp_path)).warnings())


def test_the_first_screen_says_what_a_sensitivity_target_promises(tmp_path):
    dataset = routed(400)
    schema = replace(dataset.schema, positive=1, sensitivity=0.95)
    page = page_of(Chapter("clinic", {0: evaluate(replace(dataset, schema=schema), tmp_path)}))
    assert page.index("at least 95% of new “ill”") < page.index('id="methods"')


def test_the_report_holds_the_caveat_and_the_notes_and_no_value_of_a_case(tmp_path):
    dataset = routed(100)
    for cases in (dataset.train, dataset.validation, dataset.test):
        cases.values[:, 5] += 0.4321
    schema = replace(dataset.schema, caveat="It holds follow-up columns.")
    evaluation = evaluate(replace(dataset, schema=schema, notes=("Left out: <x>",)), tmp_path)
    page = page_of(Chapter("clinic", {0: evaluation}))
    assert page.index("follow-up") < page.index('id="methods"') and "Left out: &lt;x&gt;" in page
    assert not re.search(r"\b\d\d\.432", re.sub('base64,.*?"', "", page))


def test_a_path_of_few_patients_is_counted_but_not_shown():
    dataset = routed(100)
    method, cases = methods(dataset.schema)["stage2"], dataset.test
    cases.values[:, 0] = np.arange(100) < 6  # these six go west
    trace = method.run(cases)
    paths, count = common_paths(method, cases, trace)
    assert [path.share for path in paths] == [0.94, 0.06] and count == 2
    paths, count = common_paths(method, replace(cases, groups=np.arange(100) // 2), trace)
    assert [path.share for path in paths] == [0.94] and count == 2


def test_every_method_has_a_colour_of_its_own():
    colours = [list(bytes.fromhex(COLOURS[name][1:])) for name in [*METHODS, "all_features"]]
    assert pdist(colours).min() > 40  # near shades read as one


@pytest.mark.parametrize(
    ("form", "found", "written"),
    [
        (PERCENT, Interval(0.85, 0.801, 0.892), "85.0% (80.1 to 89.2)"),
        (PERCENT.difference, Interval(-0.0001, -0.02, 0.04), "0.0 points (−2.0 to +4.0)"),
        (SCORE, Interval(0.99, 0.97, 1.01), "0.990 (0.970 to 1.000)"),
        (SCORE, Interval(0.5, 0.5, 0.5), "0.500"),
        (duration_format(150), Interval(150, 90, 180), "2.5 h (1.5 to 3.0)"),
        (SCORE, None, "–"),
    ],
)
def test_a_figure_is_written_with_its_interval(form, found, written):
    assert form.full(found) == written
