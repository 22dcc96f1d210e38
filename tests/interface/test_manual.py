"""The manual's links lead somewhere, its commands exist, and its quick examples run."""

import re
import runpy
import shlex
import sys

import pytest

import afa
import afa.in_memory
from pipeline import cli
from pipeline.workspace.params import apply_override, validate_params
from tests import toy
from tests.interface import options
from tests.interface.surface import CHECKOUT, parsers

README = CHECKOUT / "README.md"
MANUAL = [README, *sorted(CHECKOUT.glob("docs/*.md"))]
OTHERS = [CHECKOUT / "CHANGELOG.md", CHECKOUT / "data/README.md", *CHECKOUT.glob("examples/*/*.md")]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)
POLICY = "clinic/policies/patients/seed-0"

ROWS = 400  # of the generated clinic

# Other tests train, serve and schedule. These pages need more rows, other files or a whole run.
QUICK = ("init", "predict", "evaluate", "recalibrate", "protocol", "budgeted coins")
NOT_RUN = {"records", "record-system", "mlflow", "method", "images", "rivals", "results", "verdict"}


def text_of(page):
    return page.read_text(encoding="utf-8")


def links_of(page):
    """The file and the anchor of each link inside the checkout."""
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", BLOCK.sub("", text_of(page))):
        path, _, anchor = link.partition("#")
        yield (page.parent / path).resolve() if path else page, anchor


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", text_of(page)), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def commands_of(code):
    lines = code.replace("\\\n", " ").replace("$POLICY", POLICY).splitlines()
    return [
        shlex.split(line, comments=True) for line in lines if line.startswith(("afa", "python"))
    ]


def test_every_link_and_anchor_exists():
    broken = [
        f"{page.name}: {target.name}#{anchor}"
        for page in (*MANUAL, *OTHERS)
        for target, anchor in links_of(page)
        if not target.exists() or (anchor and anchor not in anchors_of(target))
    ]
    assert broken == []


def test_the_readme_lists_every_page():
    assert set(MANUAL[1:]) - {target for target, _ in links_of(README)} == set()


def test_the_page_of_options_is_current():
    assert text_of(CHECKOUT / "docs/options.md") == options.page(), "run `make params`"


def test_every_command_has_only_flags_and_settings_that_exist():
    blocks = [block for page in (*MANUAL, *OTHERS) for block in BLOCK.findall(text_of(page))]
    commands = [words for kind, code in blocks if kind == "sh" for words in commands_of(code)]
    own, by_name = [words for words in commands if words[:1] == ["afa"]], parsers()
    assert own
    for words in own:
        params = {"datasets": {"icu": {"data": "stays.csv"}}}
        for override in getattr(by_name[f"afa {words[1]}"].parse_args(words[2:]), "overrides", ()):
            if "relevance" not in override:  # the example's method is not installed
                apply_override(params, override)
        validate_params(params)


@pytest.fixture
def quick_training(monkeypatch):
    """Only the lists and a user's own method."""
    off = {"refine": {"enabled": False}, "rivals": {"methods": []}, "rank": {"tables": "random"}}
    train, tiny = afa.in_memory.train_policy, toy.settings(toy.TINY | off)

    def train_quickly(dataset, _, seed, *, method, **others):
        own = method if hasattr(method, "fit") else []
        return train(dataset, tiny, seed, method=own, **others)

    monkeypatch.setattr(afa.in_memory, "train_policy", train_quickly)


@pytest.mark.slow
def test_the_quick_examples_run(quick_training, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(words):
        if words[:2] == ["python", "examples/make_example.py"]:
            monkeypatch.setattr(sys, "argv", words[1:])
            runpy.run_path(CHECKOUT / words[1], run_name="__main__")
            table = tmp_path / words[2] / "patients.csv"
            table.write_text("".join(table.read_text().splitlines(keepends=True)[:ROWS]))
        elif words == ["afa", "run", "clinic"]:
            files = {name: f"clinic/{name}.csv" for name in ("prices", "penalties")}
            afa.fit("clinic/patients.csv", "outcome", budget=150, **files).save(POLICY)
        elif " ".join(words).startswith(tuple(f"afa {name} " for name in QUICK)):
            assert cli.main(words[1:]) == 0, words

    for page in (page for page in MANUAL if page.stem not in NOT_RUN):
        for kind, code in BLOCK.findall(text_of(page)):
            if kind == "python":
                exec(code, {"__name__": page.stem})
            elif kind == "csv" and page.stem == "clinic":
                (tmp_path / "rules.csv").write_text(code)
            for words in commands_of(code) if kind == "sh" else ():
                run(words)
    written = ("decisions.csv", "protocol.html", "checked/report.html", "repaired")
    assert all((tmp_path / name).exists() for name in written)
