import csv
import json
import re

import numpy as np
import pytest

from afa.saved import load
from pipeline.cli import main

HEADER = ["id", "ill", "age", "marker", "colour"]
START = "--label ill --prices prices.csv --learning-budget 30 --case-budget 4"


class Clinic:
    """Plays the user: reads each request and types the result into the table."""

    def __init__(self, folder, capsys):
        self.folder, self.capsys = folder, capsys
        random = np.random.default_rng(0)
        self.truth = {
            f"P{i}": {"marker": ["no", "yes"][i % 2], "colour": random.choice(["red", "blue"])}
            for i in range(24)
        }
        self.rows = [
            {"id": name, "ill": ["well", "ill"][i % 2], "age": 40 + i % 3}
            for i, name in enumerate(self.truth)
        ]
        prices = "column,price,group,group_fee\nage,0,,\nmarker,2,blood,1\ncolour,1,blood,1\n"
        (folder / "prices.csv").write_text(prices)

    def call(self, options="", code=0):
        with (self.folder / "study.csv").open("w", newline="") as file:
            writer = csv.DictWriter(file, HEADER)
            writer.writeheader()
            writer.writerows(self.rows)
        result = main(["budgeted", "next", "study.csv", *options.split()])
        printed = self.capsys.readouterr()
        assert result == code, printed.err
        return printed.out + printed.err

    def fill(self, name, column):
        next(row for row in self.rows if row["id"] == name)[column] = self.truth[name][column]

    @property
    def ledger(self):
        return json.loads((self.folder / "study.ledger.json").read_text())


def request(printed):
    found = re.search(r"Next: get (\w+) for id (\w+)", printed)
    return found and (found[2], found[1])


@pytest.fixture
def clinic(tmp_path, monkeypatch, capsys, quick_forecasts):
    monkeypatch.chdir(tmp_path)
    return Clinic(tmp_path, capsys)


@pytest.mark.parametrize("strategy", ["randomised_look_ahead", "biased_robin"])
def test_a_whole_study_ends_within_budget_in_a_policy(clinic, strategy):
    printed, asked = clinic.call(f"{START} --id id --strategy {strategy}"), []
    while cell := request(printed):
        asked.append(cell)
        clinic.fill(*cell)
        clinic.rows.reverse()
        printed = clinic.call()
    bill = sum({"marker": 2, "colour": 1}[column] for _, column in asked) + len(dict(asked))
    assert len(set(asked)) == len(asked) and 28 <= bill <= 30
    assert sum(entry["price"] for entry in clinic.ledger["paid"]) == bill
    case = load("study-policy").start()
    while feature := case.next_feature():
        case.observe({feature.name: {"age": 41, "marker": "yes", "colour": None}[feature.name]})
    assert case.decision == "ill" and case.spent <= 4


def test_a_request_stands_until_it_is_filled_or_refused(clinic):
    first = request(clinic.call(f"{START} --id id"))
    assert request(clinic.call("--seed 5")) == first
    printed = clinic.call("--unavailable")
    assert request(printed) != first and "Spent 0 of 30" in printed
    assert [entry["case"] for entry in clinic.ledger["unavailable"]] == [first[0].lower()]


def test_cells_at_the_start_are_free_and_later_ones_are_charged_or_unseen(clinic):
    clinic.fill("P0", "marker")
    assert "Spent 0 of 30" in clinic.call(f"{START} --id id --finish")
    clinic.fill("P1", "colour")
    assert "Spent 2 of 30" in clinic.call("--finish --learning-budget 30")
    policy = (clinic.folder / "study-policy" / "arrays.safetensors").read_bytes()
    for name in clinic.truth:
        clinic.fill(name, "marker")
    printed = clinic.call("--learning-budget 2")
    assert "23 filled cells" in printed and "Spent 2 of 2" in printed
    assert (clinic.folder / "study-policy" / "arrays.safetensors").read_bytes() == policy


def test_a_header_that_changes_its_case_keeps_its_purchases(clinic):
    clinic.call(f"{START} --id id --finish")
    clinic.fill("P1", "colour")
    clinic.call("--finish")
    table = clinic.folder / "study.csv"
    table.write_text(table.read_text().replace("colour", "Colour"))
    assert main(["budgeted", "next", "study.csv"]) == 0
    assert clinic.ledger["free"].keys() == {"age", "marker", "colour"}
    assert clinic.ledger["free"]["colour"] == [] and len(clinic.ledger["paid"]) == 1


def test_new_cases_bring_their_cells_for_free(clinic):
    clinic.call(f"{START} --id id")
    clinic.rows.append({"id": "Q", "ill": "ill", "marker": "yes"})
    assert "Spent 0 of 30" in clinic.call()
    assert clinic.ledger["free"]["marker"] == ["q"]


def test_prices_may_differ_by_case(clinic):
    (clinic.folder / "cases.csv").write_text("case,column,price\nP6,marker,0.25\n")
    printed = clinic.call(
        f"{START} --id id --cell-prices cases.csv --strategy round_robin --learning-budget 1.5"
    )
    assert request(printed) == ("P6", "marker") and "price of 1.25" in printed


def test_the_optimal_strategy_runs_when_small_and_is_refused_when_not(clinic):
    assert "states" in clinic.call(f"{START} --id id --strategy optimal --learning-budget 60", 2)
    assert request(clinic.call(f"{START} --id id --strategy optimal --learning-budget 6"))


def test_rows_that_move_without_an_id_are_noticed_and_nothing_is_lost(clinic):
    clinic.call(f"{START} --ignore id")
    before = clinic.ledger
    clinic.rows.reverse()
    assert "put them back" in clinic.call(code=2)
    assert clinic.ledger == before


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("", "give --label, --prices, --learning-budget, --case-budget"),
        (START, "no price for 'id'"),
        (f"{START} --id age --ignore id", "id of an earlier row"),
        (f"{START} --id id --case-budget -1", "--case-budget"),
        (f"{START} --id id --strategy best", "choose from round_robin"),
        (f"{START} --id id --unavailable", "none is open"),
    ],
)
def test_bad_input(clinic, options, message):
    assert message in clinic.call(options, code=2)
    assert not (clinic.folder / "study.ledger.json").exists()


def test_a_damaged_ledger_is_not_overwritten(clinic):
    (clinic.folder / "study.ledger.json").write_text('{"paid": [')
    assert "damaged" in clinic.call(f"{START} --id id", code=2)
    assert (clinic.folder / "study.ledger.json").read_text() == '{"paid": ['


def test_a_newer_ledger_is_refused_and_kept(clinic):
    path = clinic.folder / "study.ledger.json"
    path.write_text(newer := '{"format": 3, "purchases": []}')
    assert re.search("has format 3, which is newer.*upgrade afa", clinic.call(code=2))
    assert path.read_text() == newer


def test_what_a_study_would_misread_is_refused(clinic):
    clinic.rows[0]["colour"], clinic.rows[1]["colour"] = "4.2", "high"
    assert "'high'" in clinic.call(f"{START} --id id", code=2)
    clinic.rows[0]["colour"] = "low"
    (clinic.folder / "errors.csv").write_text("true,decided,penalty\nill,well,50\n")
    assert "'well,ill'" in clinic.call(f"{START} --id id --penalties errors.csv", code=2)
    prices = "column,price,requires\nage,0,\nmarker,2,colour\ncolour,1,\n"
    (clinic.folder / "prices.csv").write_text(prices)
    assert "'requires'" in clinic.call(f"{START} --id id", code=2)
