import re
import shutil
from dataclasses import replace
from datetime import date
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

import afa
from afa.core.layouts import Column
from afa.core.prices import Feature
from afa.core.saved_method import SavedMethod
from afa.core.training_profile import TrainingProfile
from afa.policy import Policy, method_of
from afa.selectors.flowchart.chart import Box, Question
from afa.selectors.flowchart.distilling import protocol_of
from pipeline.cli import main
from pipeline.report.drawing import Drawing
from pipeline.report.protocol import render, worded
from pipeline.serving.messages import load_identified
from tests.evaluation.handmade import methods, routed
from tests.evaluation.validation.samples import as_table

MARKUP = "<img src=x>&amp;"
# What is wrong with the page: text that leaves its box, or lies on anything else.
MISPLACED = """() => {
  const all = (query) => [...document.querySelectorAll(query)];
  const area = (element) => element.getBoundingClientRect();
  const meet = (a, b) => a.left < b.right - 1 && b.left < a.right - 1
    && a.top < b.bottom - 1 && b.top < a.bottom - 1;
  const outside = all("[id^=box-] > text").filter((text) => {
    const owner = document.getElementById(text.parentNode.id.split("-", 2).join("-"));
    const [own, box] = [area(text), area(owner)];
    return own.right > box.right || own.bottom > box.bottom;
  });
  const things = all("[id^=box-] > path, [id^=arrow-] > text, header, section, footer");
  const crossed = things.filter((a) => things.some((b) => a !== b && meet(area(a), area(b))));
  return [...outside, ...crossed].map((element) => element.outerHTML);
}"""


@pytest.fixture(scope="module")
def trained():
    data = routed(200, penalties=((0, 200), (400, 0)))
    profile = TrainingProfile.of(data.schema, data.development)
    method = SavedMethod.of(methods(data.schema)["stage2"])
    return replace(method, profile=profile, protocol=protocol_of(method, data)), data


@pytest.fixture
def method(trained, tmp_path, monkeypatch):
    method, data = trained
    monkeypatch.chdir(tmp_path)
    Policy(method, "stage2").save("policy")
    as_table(data.schema, data.development).write_csv("old.csv")
    as_table(data.schema, type(data.test).join([data.train[:50], data.test])).write_csv("new.csv")
    return method


def protocol(*words, out="out.html"):
    return main(["protocol", *words, "--out", out])


def page():
    return Path("out.html").read_text(encoding="utf-8")


def test_a_copied_folder_needs_nothing_else(method, capsys):
    afa.load("policy").save("copy")
    assert method_of(afa.load("copy")).protocol == method.protocol
    assert protocol("copy") == 0
    error = method.protocol.tested.figures["error"]
    for text in (page(), capsys.readouterr().out):
        assert "On 200 test cases" in text
        for span in (error.protocol, error.policy):
            assert "{:.1f}% ({:.1f} to {:.1f})".format(*(100 * end for end in span)) in text
    assert load_identified(Path("policy"))[1].id in page()
    assert str(date.today()) in page() and "Signature" in page()


def test_the_figures_come_with_the_positive_class_and_the_caveat(method, capsys):
    caveat = "Its columns were recorded after the outcome."
    Policy(replace(method, schema=replace(method.schema, caveat=caveat)), "stage2").save("policy")
    assert protocol("policy") == 0
    for text in (page(), capsys.readouterr().out):
        assert "Sensitivity for ill" in text and caveat in text


@pytest.mark.parametrize("private", ["new.csv", "policy/parts.json"])
def test_the_page_is_as_private_as_its_inputs(method, private):
    assert protocol("policy", "--table", "new.csv") == 0
    assert Path("out.html").stat().st_mode == Path("new.csv").stat().st_mode
    Path(private).chmod(0o600)
    assert protocol("policy", "--table", "new.csv") == 0
    assert Path("out.html").stat().st_mode & 0o077 == 0


def test_without_test_cases_it_says_so_until_a_table_brings_some(method, capsys):
    Policy(replace(method, protocol=replace(method.protocol, tested=None)), "stage2").save("fit")
    assert protocol("fit") == 0
    assert "Not tested" in page() and "<table" not in page()
    assert protocol("fit", "--table", "new.csv") == 0
    assert "On 200 test cases" in page() and "trained on 50 of its rows" in page()
    assert f"{method.protocol.tested.figures['spend'].protocol[0]:.2f} (" in page()
    assert protocol("fit", "--table", "old.csv") == 2
    assert "trained on these rows" in capsys.readouterr().err


def test_an_older_policy_gets_its_chart_from_a_table(method, capsys):
    Policy(replace(method, protocol=None), "stage2").save("older")
    assert protocol("older") == 2 and "--table" in capsys.readouterr().err
    assert protocol("older", "--table", "old.csv") == 0 and "Not tested" in page()
    Policy(replace(method, protocol=None, profile=None), "stage2").save("older")
    assert protocol("older", "--table", "old.csv") == 0
    assert "On 100 test cases" in page() and "cannot recognise" in page()


def test_bad_input_is_refused_and_nothing_else_is_overwritten(method, capsys):
    shutil.unpack_archive(Path(__file__).parents[1] / "interface/format1.tar.xz", filter="data")
    Path("report.html").write_text("mine")
    shutil.copy("new.csv", "table.html")
    Path("link.html").symlink_to("new.csv")
    Path("few.csv").write_text("".join(Path("new.csv").read_text().splitlines(True)[:9]))
    Policy(replace(method, protocol=None), "stage2").save("older")
    before = {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}
    for words, out, message in (
        (["policies/images"], "out.html", "for images"),
        (["nowhere"], "out.html", "no such folder"),
        (["policy", "--table", "nothing.csv"], "out.html", "nothing.csv"),
        (["older", "--table", "few.csv"], "out.html", "at least 40"),
        (["policy", "--table", "table.html"], "table.html", "is the input"),
        (["policy"], "report.html", "did not write"),
        (["policy"], "nodir/../report.html", "did not write"),
        (["policy", "--table", "new.csv"], "link.html", "is the input"),
        (["policy"], "out.pdf", "must end in .html"),
        (["policy"], "policy/out.html", "inside the input"),
        (["policy"], "new.csv/out.html", "in the way"),
    ):
        assert protocol(*words, out=out) == 2
        assert message in capsys.readouterr().err
    assert before == {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def full_page(method, shape, name):
    """A chart of 15 boxes about columns called `name`, as a ladder, a bush or a fan."""
    columns = tuple(Column(f"{name}{index}", unit=name[:12]) for index in range(7))
    features = tuple(Feature(column.name, (column.name,), 1234.5) for column in columns)
    fields = {"label": name, "classes": (MARKUP, name[:40]), "budget": 1e4}
    policy = replace(
        method, schema=replace(method.schema, columns=columns, features=features, **fields)
    )

    def ask(slot, *branches):
        cuts, routes = tuple(0.125 + cut for cut in range(len(branches) - 1)), range(len(branches))
        branches += (Box(1, referred=True),)
        return Box(0, ((slot,),), Question(slot, cuts, tuple(routes), len(routes)), branches)

    no, yes = (Box(decision, cases=12_345, right=12_000) for decision in (0, 1))
    chart = ask(0, *[no, yes] * 7) if shape == "fan" else yes
    for slot in range({"ladder": 7, "bush": 3, "fan": 0}[shape]):
        chart = ask(slot, chart if shape == "bush" else no, chart)
    drawing = Drawing.on_a_page(worded(chart, policy))
    return render(replace(method.protocol, chart=chart), drawing, policy, "a policy"), drawing


def test_a_full_chart_prints_on_one_page_and_keeps_text_as_text(trained):
    long = "Thyroid stimulating hormone_third_generation WWWW MMMM 甲状腺刺激ホルモン " + MARKUP
    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        for shape, name in (("ladder", "x"), ("fan", "x"), ("bush", long), ("ladder", "W" * 300)):
            html, drawing = full_page(trained[0], shape, name)
            tab.set_content(html)
            assert tab.locator("[id^=box-] > path").count() == 15
            assert tab.locator("img").count() == 0
            words = "".join(tab.locator("svg text").all_text_contents()).replace("\xa0", " ")
            assert MARKUP in words and f"Read {name}0" in words
            assert tab.evaluate(MISPLACED) == []
            assert drawing.scale > 0.65 or len(name) == 300
            for paper in ("A4", "Letter"):
                assert len(re.findall(rb"/Type\s*/Page\b", tab.pdf(format=paper))) == 1
