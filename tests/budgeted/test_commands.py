import errno
import os
import re
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib.figure import Figure

from afa.policy import method_of
from afa.saved import load
from pipeline.cli import main


def call(capsys, line, code=0):
    assert main(["budgeted", *line.split()]) == code
    return "".join(capsys.readouterr())


def test_tree_prints_draws_and_saves(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    rows = [f"{a},{b},{'ill' if a != b else 'well'}" for a, b in np.ndindex(2, 2)] * 30
    (tmp_path / "cases.csv").write_text("\n".join(["<b>$a$,b,state", *rows]))
    printed = call(capsys, "tree --data cases.csv --label state --budget 2 --out policy")
    assert "Get <b>$a$ (price 1)" in printed and "PAC bound" in printed
    table = {line.split()[0]: line.split()[1:] for line in printed.splitlines() if line}
    assert table["optimal"] == ["2.00", "0.000", "2.00", "0.000"]
    assert len(table["greedy"]) == 4
    assert "expect an error of 0.000 (90% interval 0.000 to 0.0" in printed
    assert sum(map(int, re.findall(r"true of (\d+) of \1 in training", printed))) == 96
    assert "Get <b>$a$" in ElementTree.parse("tree.svg").getroot().itertext()
    case = load("policy").start()
    case.observe({"<b>$a$": 1, "b": 0})
    assert case.decision == "ill"
    assert method_of(load("policy")).profile.class_counts.tolist() == [48, 48]


def test_a_tree_names_the_rules_that_it_does_not_show(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    rows = (f"{n % 7},{n % 2 * 3 + n % 3},{20 + n},{['well', 'ill'][n % 2]}\n" for n in range(70))
    (tmp_path / "cases.csv").write_text("renal,ct,age,state\n" + "".join(rows))
    prices = "column,price,only_if,requires\nage,0,,\nrenal,1,,\nct,5,age > 50,renal\n"
    (tmp_path / "prices.csv").write_text(prices)
    line = "tree --data cases.csv --label state --prices prices.csv --budget 6 --allow ct"
    printed = call(capsys, f"{line} --smoothing 2")
    drawn = ElementTree.parse("tree.svg").getroot().itertext()
    for text in (printed, " ".join(" ".join(drawn).split())):
        assert "does not show: ct requires renal. ct is allowed only if age > 50." in text


def test_a_full_disk_keeps_the_old_drawing(tmp_path, monkeypatch, capsys):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    (drawing := tmp_path / "tree.svg").write_text("Matplotlib")
    line = f"budgeted tree --dataset breast_cancer --budget 1 --smoothing 2 --draw {drawing}"
    assert main(line.split()) == 74
    assert capsys.readouterr().err == f"afa: {drawing}: No space left on device\n"
    assert drawing.read_text() == "Matplotlib" and list(tmp_path.iterdir()) == [drawing]


@pytest.mark.parametrize("suffix", ["svg", "pdf", "png"])
def test_a_drawing_replaces_only_an_earlier_one(tmp_path, monkeypatch, capsys, suffix):
    monkeypatch.chdir(tmp_path)
    table = tmp_path / "cases.csv"
    rows = (f"{n},{'кашель,ill' if n % 3 else 'одышка,well'}\n" for n in range(30, 90))
    table.write_text("age,sign,state\n" + "".join(rows) + "50,кашель,well\n" * 9, "cp1251")
    table.chmod(0o600)
    line = (
        f"tree --data cases.csv --label state --budget 1 --smoothing 2 --draw nodir/../a.{suffix}"
    )
    assert "--encoding" in call(capsys, line, code=2)
    for _ in range(2):
        assert "кашель" in call(capsys, f"{line} --encoding cp1251")
    assert (tmp_path / f"a.{suffix}").stat().st_mode & 0o077 == 0
    Figure().savefig(f"a.{suffix}")
    assert "--draw" in call(capsys, f"{line} --encoding cp1251", code=2)


def test_a_tree_too_large_is_refused_and_greedy_is_offered(tmp_path, capsys):
    line = f"tree --dataset breast_cancer --draw {tmp_path}/tree.png"
    assert "greedy" in call(capsys, line, code=2)
    assert "The greedy tree" in call(capsys, f"{line} --greedy")
    assert (tmp_path / "tree.png").read_bytes().startswith(b"\x89PNG")


def test_coins(capsys):
    printed = call(capsys, "coins --priors 1,1 2,1 2,2 --costs 1 3 2 --budget 2")
    assert "optimal              0.091270  exact" in printed and "flips coin 1," in printed
    printed = call(capsys, "coins --budget 30 --trials 20 --policies greedy")
    assert "±" in printed


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("coins --budget 40 --policies optimal", "look_ahead"),
        ("coins --budget 4 --priors 1", "alpha,beta"),
        ("coins --budget 4 --coins 3 --costs 1 2", "2 values for 3 coins"),
        ("coins --budget 4 --policies lucky", "no coin policy"),
        ("coins --budget 40 --seed -1", "seed"),
        ("tree --dataset breast_cancer --bins 1", "--bins"),
        ("tree --dataset breast_cancer --draw tree.doc", ".svg"),
        ("tree --dataset nothing", "no preset"),
    ],
)
def test_bad_input(capsys, line, message):
    assert message in call(capsys, line, code=2)
