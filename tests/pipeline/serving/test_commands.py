import csv
import io
import socket
from dataclasses import replace
from pathlib import Path

import pytest

from afa.policy import Policy
from pipeline.cli import main
from tests.evaluation.handmade import methods, routed
from tests.pipeline.serving.helpers import files_limited_to, ward_policy

CASES = "id,route,left,right,noise,smoker,age\n007,west,-1,0.5,3,no,50\n=1+1,east,-1,?,3,yes,\n"


def predict(folder, text, *options, out="out.csv"):
    cases = folder.parent / "cases.csv"
    cases.write_text(text)
    return main(["predict", str(folder), str(cases), "--out", str(folder.parent / out), *options])


def written(folder):
    with (folder.parent / "out.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_predict_writes_one_row_per_case(folder):
    assert predict(folder, CASES, "--budget", "13", "--keep", "id") == 0
    first, second = written(folder)
    assert list(first.values())[:5] == ["0", "007", "ill", "12.2", "route | right"]
    assert (second["decision"], second["features"]) == ("well", "route | left")
    assert float(first["probability_ill"]) == pytest.approx(0.9526, abs=1e-4)


def test_predict_keeps_formulas_as_text(tmp_path):
    schema = routed(1, classes=("@well", "=ill(é)")).schema
    first, *others = schema.features
    schema = replace(schema, features=(replace(first, name="-route"), *others))
    Policy(methods(schema)["stage2"], "stage2").save(tmp_path / "policy")
    assert predict(tmp_path / "policy", CASES.replace("id,", "+id,"), "--keep", "+id") == 0
    first, second = written(tmp_path / "policy")
    assert (first["decision"], second["decision"], second["'+id"]) == (
        "'=ill(é)",
        "'@well",
        "'=1+1",
    )
    assert first["features"].startswith("'-route")


@pytest.mark.parametrize(
    ("text", "options", "out", "message"),
    [
        (CASES.replace("0.5", "high"), [], "out.csv", "column 'right', row 2"),
        (CASES.replace("smoker", "smokes"), [], "out.csv", "'smoker'"),
        (CASES, ["--budget", "-1"], "out.csv", "budget"),
        (CASES.replace("id", "spent"), ["--keep", "spent"], "out.csv", "spent"),
        (CASES, [], "out.xlsx", ".csv, .tsv or .parquet"),
        (CASES, [], "cases.csv", "input"),
    ],
)
def test_predict_refuses_bad_input_and_loses_nothing(folder, capsys, text, options, out, message):
    assert predict(folder, CASES) == 0
    earlier = written(folder)
    assert predict(folder, text, *options, out=out) == 2
    assert message in capsys.readouterr().err
    assert written(folder) == earlier
    assert (folder.parent / "cases.csv").read_text() == text


@pytest.mark.parametrize(
    ("cases", "out"),
    [
        ("cases.csv", "nodir/../cases.csv"),
        ("cases.csv", "nodir/../here/cases.csv"),
        ("~/cases.csv", "cases.csv"),
        ("cases.csv", "~/cases.csv"),
        ("~/cases.csv", "~/a/b/../../cases.csv"),
        ("link.csv", "cases.csv"),
        ("cases.csv", "link.csv"),
        ("cases.csv", "hard.csv"),
    ],
)
def test_predict_knows_its_input_by_any_name(folder, monkeypatch, capsys, cases, out):
    monkeypatch.chdir(folder.parent)
    monkeypatch.setenv("HOME", str(folder.parent))
    Path("cases.csv").write_text(CASES)
    Path("link.csv").symlink_to("cases.csv")
    Path("hard.csv").hardlink_to("cases.csv")
    Path("here").symlink_to(".")
    before = set(Path().iterdir())
    assert main(["predict", str(folder), cases, "--out", out]) == 2
    assert "input" in capsys.readouterr().err
    assert Path("cases.csv").read_text() == CASES and set(Path().iterdir()) == before


@pytest.mark.parametrize("name", ["out.csv", "out.tsv", "out.parquet"])
def test_predict_replaces_its_own_results_and_no_other_table(folder, capsys, name):
    assert predict(folder, CASES, "--keep", "id", out=name) == 0
    assert predict(folder, CASES, out=name) == 0
    (out := folder.parent / name).write_text(CASES)
    for spelling in (name, f"nodir/../{name}"):
        assert predict(folder, CASES, out=spelling) == 2
        assert name in capsys.readouterr().err and out.read_text() == CASES


def test_predict_keeps_results_that_the_user_has_added_a_column_to(folder):
    assert predict(folder, CASES) == 0
    out = folder.parent / "out.csv"
    out.write_text(out.read_text().replace("\n", ",outcome\n"))
    assert predict(folder, CASES) == 2 and "outcome" in written(folder)[0]


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o644])
def test_results_are_as_private_as_the_cases(folder, mode):
    (folder.parent / "cases.csv").touch()
    (ordinary := folder.parent / "ordinary").touch()
    assert predict(folder, CASES) == 0
    (folder.parent / "cases.csv").chmod(mode)
    assert predict(folder, CASES) == 0
    assert (
        folder.parent / "out.csv"
    ).stat().st_mode & 0o444 == mode & ordinary.stat().st_mode & 0o444
    (later := folder.parent / "later").touch()
    assert later.stat().st_mode == ordinary.stat().st_mode


@pytest.mark.parametrize("name", ["out.parquet", "out.csv"])
def test_predict_on_a_full_disk_keeps_the_old_file(folder, capsys, name):
    cases, out = folder.parent / "cases.csv", folder.parent / name
    assert predict(folder, CASES, out=name) == 0
    earlier = out.read_bytes()
    with files_limited_to(100):
        assert main(["predict", str(folder), str(cases), "--out", str(out)]) == 74
    assert capsys.readouterr().err == f"afa: {out}: File too large\n"
    assert out.read_bytes() == earlier and set(out.parent.iterdir()) == {folder, cases, out}


def ask(folder, monkeypatch, *lines, known=()):
    monkeypatch.setattr("sys.stdin", io.StringIO("".join(f"{line}\n" for line in lines)))
    return main(["ask", str(folder), "--budget", "20", *(f"--known={k}" for k in known)])


def test_ask_takes_other_tests_typos_gaps_and_undo(folder, monkeypatch, capsys):
    lines = [
        "old",
        "50",
        "Smoker=no",
        "Pending",
        "Smoker=no",
        "3",
        "east",
        ":undo",
        "west",
        ":list",
        "",
        "-1",
    ]
    assert ask(folder, monkeypatch, *lines) == 0
    said = capsys.readouterr().out
    assert "Not recorded: Column 'age': 'old' is not a number" in said
    assert "Not recorded: 'noise' is pending" in said
    assert "Took back route" in said and "  left, price 12.10" in said
    assert "Bought: noise, route, left\nIn all: spent 17.20 of 20.00" in said


def test_ask_holds_the_cap_and_stops_on_request(folder, monkeypatch, capsys):
    assert ask(folder, monkeypatch, "left=1", "right=1", ":stop") == 0
    said = capsys.readouterr().out
    assert "over the budget of 20" in said and "Decision: ill\nBought: left\n" in said


def test_ask_takes_known_results_and_queries_odd_ones(tmp_path, monkeypatch, capsys):
    ward_policy().save(tmp_path / "policy")
    lines = [":known route=west", "left=900", "left=40", "", ":known left=40", "y", "-0.1", "3"]
    assert ask(tmp_path / "policy", monkeypatch, *lines, known=["Age=50", "smoker=no"]) == 0
    said = capsys.readouterr().out
    assert "Not recorded: Column 'left': 900 mU/l is impossible" in said
    assert said.count("left of 40 mU/l is far from") == 2 and said.count("  Not recorded.\n") == 1
    assert "Order right, for 12.10" in said and "smoker (yes or no)" not in said
    assert "Nothing is left" in said and "the penalties put the threshold for ill at 20%" in said
    # The far-out value that was confirmed hands the case to a clinician.
    assert "The model's estimate: ill\nBought: right, noise\nIn all: spent 17.10" in said

    assert ask(tmp_path / "policy", monkeypatch, known=["aeg=50"]) == 2
    assert "COLUMN=VALUE, not 'aeg=50'" in capsys.readouterr().err


def test_ask_orders_a_round_and_counts_what_is_in_when_stopped(tmp_path, monkeypatch, capsys):
    ward_policy(rounds=1).save(tmp_path / "policy")
    lines = ["50", "left=2", ":known right=1", ":stop"]
    assert ask(tmp_path / "policy", monkeypatch, *lines) == 0
    said = capsys.readouterr().out
    assert "age (a number, 0 to 120 years)" in said and "in round 1 of at most 1" in said
    assert "Next: route, price 0.10; left, price 12.10" in said
    assert "spent 12.10 of 20.00; well 50.0%" in said and "Waiting for route" in said
    assert "known results come before the first round" in said
    assert "Stopped early, on request. The probability that state is ill went from 50% to 9" in said


def test_ask_gives_no_decision_when_the_input_ends_early(folder, monkeypatch, capsys):
    assert ask(folder, monkeypatch, "50") == 2
    said = capsys.readouterr()
    assert "Decision" not in said.out and "ended before a decision" in said.err


def test_serve_names_a_port_that_is_taken(folder, capsys):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        assert main(["serve", str(folder), "--port", port]) == 2
    assert f"127.0.0.1, port {port}" in capsys.readouterr().err
