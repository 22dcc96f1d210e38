import errno
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import xlsxwriter

from afa.batch import predict
from afa.budgeted.study.ledger import CurvePoint
from afa.budgeted.study.progress import Forecast
from afa.metrics.intervals import Interval
from afa.policy import method_of
from afa.running.validating import read_labelled
from afa.saved import load
from pipeline.cli import main
from pipeline.report.study import outlook
from tests.budgeted.laboratory import START, Laboratory, bill, read_ledger, read_rows, write_rows

EVERYTHING = f"{START} --batch 100"
IN_TURN = f"{START} --strategy round_robin --batch 6"  # each feature once for each class


@pytest.fixture
def folder(tmp_path, monkeypatch, quick_forecasts):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def lab(folder, capsys):
    return Laboratory(capsys)


def cells(entries):
    return [(entry["case"], entry["feature"]) for entry in entries]


def only(rows, column):
    return [row for row in rows if row["column"] == column]


@pytest.mark.parametrize(
    ("seed", "strategy"), [(0, "randomised_look_ahead"), (1, "biased_robin"), (2, "greedy")]
)
def test_whatever_comes_back_the_accounts_match_the_price_list(lab, seed, strategy):
    random, out, refused = np.random.default_rng(seed), {}, set()
    lab.call(f"{START} --strategy {strategy} --learning-budget 120 --batch 15")
    for _ in range(5):
        for row in lab.filled(lab.ledger["orders"][-1]["worklist"]):
            if any(order["number"] == int(row["order"]) for order in lab.orders()):
                out[row["order"], row["column"]] = row
        fates = {number: random.choice(["", "n/a", "cancelled", "ok", "ok"]) for number, _ in out}
        back = [r if (f := fates[r["order"]]) == "ok" else r | {"result": f} for r in out.values()]
        refused |= {(r["patient"].lower(), r["test"]) for r in back if r["result"] == "n/a"}
        out = {key: row for key, row in out.items() if not fates[key[0]]}
        lab.hand_in(list(random.permutation(back)), f"--spend {random.integers(10, 40)}")
        paid, pending = cells(lab.ledger["paid"]), cells(lab.orders())
        assert len({*paid, *pending, *refused}) == len(paid) + len(pending) + len(refused)
        assert lab.spent == bill(paid)
        assert lab.spent + sum(o["price"] for o in lab.orders()) == bill(paid + pending) <= 120
    assert refused and lab.spent > 30


def test_a_sheet_lists_whole_panels_and_each_fee_once(lab):
    assert "The sheet is study.worklist-1.csv" in lab.call(EVERYTHING)
    rows = read_rows("study.worklist-1.csv")
    ordered = {(row["patient"], row["test"]) for row in rows}
    assert sum(float(row["price"] or 0) for row in rows) == bill(ordered)
    assert 200 - 7 < bill(ordered) <= 200
    salts = [[row["order"] for row in only(rows, name)] for name in ("sodium", "potassium")]
    assert salts[0] == salts[1] != []
    assert "Nothing more fits" in lab.call("--batch 5") and not Path("study-policy").exists()
    assert "The study is over" in lab.hand_in(lab.filled())
    case = load("study-policy").start()
    case.observe({"marker": 3.9})
    assert case.decision == "ill"


def test_a_sum_caps_a_worklist_and_tests_without_a_fee_go_to_different_patients(lab):
    lab.call(f"{START} --spend 12")
    orders = lab.orders()
    assert 11 <= sum(order["price"] for order in orders) <= 12
    Path("study.ledger.json").unlink()
    Path("prices.csv").write_text("column,price\nmarker,1\nsodium,1\npotassium,1\ncolour,1\n")
    lab.call(f"{START} --spend 12 --strategy round_robin")
    assert len({order["case"] for order in lab.orders()}) == 12


def test_the_same_sheet_twice_is_paid_once_and_may_correct_a_result(lab):
    lab.call(IN_TURN)
    lab.hand_in(rows := lab.filled())
    before = lab.ledger
    assert "Paid" not in lab.hand_in(rows) and lab.ledger == before
    assert "Corrected marker" in lab.hand_in([only(rows, "marker")[0] | {"result": "9"}])
    assert "9" in lab.ledger["results"]["marker"].values() and lab.ledger["paid"] == before["paid"]
    assert "withdrawn" in lab.hand_in([only(rows, "marker")[0] | {"result": "unavailable"}])
    assert "9" not in lab.ledger["results"]["marker"].values()


def test_half_a_panel_is_paid_once_and_the_rest_may_follow(lab):
    lab.call(IN_TURN)
    assert "no result for 'potassium'" in lab.hand_in(only(lab.filled(), "sodium"))
    spent = lab.spent
    lab.hand_in(only(lab.filled(), "potassium"))
    assert lab.spent == spent == bill(cells(lab.ledger["paid"])) > 0
    assert len(lab.ledger["results"]["potassium"]) == 2


def test_a_result_typed_into_the_table_answers_its_order(lab):
    lab.call(IN_TURN)
    row = only(lab.filled(), "colour")[0]
    next(r for r in lab.rows if r["id"] == row["patient"])["colour"] = "green"
    assert "not asked for" not in lab.call() and len(lab.orders()) == 5
    assert "The table's is used" in lab.hand_in([row]) and lab.spent == 1


def test_text_stays_text_and_ids_that_a_spreadsheet_rewrote_are_still_found(folder, capsys):
    rewritten = {"007": "7", "=1+1": "'=1+1", "3-12": "12-Mar", "1234567890123456": "1.23457E+15"}
    lab = Laboratory(capsys, [*rewritten, "Zoë", "12"])
    lab.call(EVERYTHING)
    assert Path("study.worklist-1.csv").read_bytes().startswith(b"\xef\xbb\xbf")
    rows = lab.filled()
    assert {row["patient"] for row in rows} == {*(f"'{name}" for name in rewritten), "Zoë", "12"}
    lab.hand_in([r | {"patient": rewritten.get(r["patient"][1:], r["patient"])} for r in rows])
    assert lab.ledger["results"]["colour"] == {n.lower(): t["colour"] for n, t in lab.truth.items()}


def test_a_sheet_is_read_by_its_own_decimal_mark(lab):
    lab.rows[0]["marker"] = "1.234"
    lab.call(IN_TURN)
    first, second = (row | {"price": "2.50"} for row in only(lab.filled(), "marker"))
    assert "decimal mark" in lab.hand_in([first | {"result": "1,250"}], code=2, delimiter=";")
    printed = lab.hand_in([first | {"result": "1,250"}, second | {"result": "0,5"}], delimiter=";")
    assert ": 1.25." in printed and ": 0.5." in printed


def test_limits_pressures_and_dates_mean_what_they_do_in_a_table(lab):
    lab.call(IN_TURN)
    written = {
        "marker": ["<0,5", "2,5"],
        "sodium": ["120/80", "135/90"],
        "potassium": ["03/04/2024", "25/04/2024"],
        "colour": ["+", "-"],
    }
    printed = lab.hand_in(
        [
            row | {"result": result}
            for column, results in written.items()
            for row, result in zip(only(lab.filled(), column), results, strict=True)
            if column != "colour"
        ]
    )
    assert ": 0.25." in printed and ": 120, 80, 2024-04-03." in printed
    signs = zip(only(lab.filled(), "colour"), written["colour"], strict=True)
    assert ": -." in lab.hand_in([row | {"result": sign} for row, sign in signs], "--batch 6")
    assert {row["column"] for row in read_rows("study.worklist-2.csv")} == set(written)


def test_a_workbook_with_a_title_notes_and_no_order_numbers(lab):
    lab.call(IN_TURN)
    rows = lab.filled()
    with xlsxwriter.Workbook("back.xlsx", {"strings_to_numbers": True}) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["Results, week 12"])
        sheet.write_row(2, 0, ["Patient", "Column", "Result", "Notes"])
        for place, row in enumerate(rows, 3):
            sheet.write_row(place, 0, [row["patient"], row["column"], row["result"], "ok"])
    lab.call("--results back.xlsx")
    results = lab.ledger["results"]
    assert not lab.orders() and len(results) == 4
    for row in only(rows, "marker"):
        assert float(results["marker"][row["patient"].lower()]) == float(row["result"])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"result": "1..5"}, "row 2: '1..5' is not a number"),
        ({"result": "4.5 mmol/L"}, "is not a number"),
        ({"result": "-"}, "negative or not done"),
        ({"order": "99"}, "no order '99'"),
        ({"patient": "P99"}, "sorted without the others"),
        ({"column": "colour"}, "sorted without the others"),
        ({"column": "weight"}, "not a column"),
        ({"order": "", "patient": "P99"}, "was not ordered"),
    ],
)
def test_a_bad_row_is_named_and_nothing_is_taken_in(lab, change, message):
    lab.call(IN_TURN)
    before, (first, second) = lab.ledger, only(lab.filled(), "marker")
    assert message in lab.hand_in([first | change, second], "--batch 3", code=2)
    assert lab.ledger == before


def test_two_results_for_one_order_are_refused(lab):
    lab.call(IN_TURN)
    row = only(lab.filled(), "marker")[0]
    assert "another result" in lab.hand_in([row, row | {"result": "8"}], code=2)
    assert "not a worksheet" in lab.call("--results prices.csv", code=2)


def test_rows_wait_for_their_outcomes(lab):
    for row in lab.rows[4:]:
        row["ill"] = "" if row["id"] < "P5" else "Pending"
    Path("cases.csv").write_text("case,column,price\nP9,colour,0.5\n")
    assert "Waiting for an outcome: 20 rows" in lab.call(f"{EVERYTHING} --cell-prices cases.csv")
    assert {order["case"] for order in lab.orders()} == {"p0", "p1", "p2", "p3"}
    lab.rows[9]["ill"] = "ill"
    assert "19 rows" in lab.call("--batch 100")
    assert sum(order["price"] for order in lab.orders() if order["case"] == "p9") == 10.5
    lab.call("--finish")
    assert read_labelled(method_of(load("study-policy")), "study.csv").unlabelled == 19


def test_a_sheet_may_be_filled_in_full_width_digits(lab):
    lab.call(IN_TURN)
    row = only(lab.filled(), "marker")[0]
    order = chr(ord(row["order"]) + 0xFEE0)
    assert ": 12." in lab.hand_in([row | {"order": order, "result": "\uff11\uff12"}])


def test_no_sheet_is_overwritten_and_a_lost_one_can_be_had_again(lab):
    Path("study.worklist-1.csv").write_text("mine")
    assert "study.worklist-1-2.csv" in lab.call(IN_TURN)
    assert "exists" in lab.call("--batch 1 --sheet study.worklist-1.csv", code=2)
    lab.call("--sheet again.csv")
    assert read_rows("again.csv") == read_rows("study.worklist-1-2.csv")
    assert Path("study.worklist-1.csv").read_text() == "mine" and len(lab.orders()) == 6


@pytest.mark.parametrize("failing", range(3))
def test_a_call_that_fails_at_any_write_orders_once_when_it_is_repeated(lab, monkeypatch, failing):
    lab.call(f"{START} --batch 2")
    writes = iter(range(9))

    def sync(_):
        if next(writes) == failing:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", sync)
    assert "No space left" in lab.call("--batch 4", code=74)
    lab.call("--batch 4")
    numbers = {int(row["order"]) for row in read_rows("study.worklist-2.csv")}
    assert len(lab.orders()) == 6 and numbers == {3, 4, 5, 6}


@pytest.mark.slow
def test_commands_at_once_lose_no_change(lab):
    lab.call(IN_TURN)
    command = [sys.executable, "-m", "pipeline.cli", "budgeted", "next", "study.csv", "--batch=2"]
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
    for name in ("marker", "colour"):
        write_rows(f"{name}.csv", only(lab.filled(), name))
    running = [
        subprocess.Popen([*command, f"--results={name}.csv"], env=environment)
        for name in ("marker", "colour")
    ]
    assert [process.wait() for process in running] == [0, 0]
    assert len(lab.ledger["paid"]) == 4 and len(set(cells(lab.ledger["orders"]))) == 10
    assert Path("study.worklist-3.csv").exists()


def test_a_format_1_ledger_opens_whole_and_its_request_stays_open(folder):
    shutil.unpack_archive(Path(__file__).parents[1] / "interface" / "format1.tar.xz", filter="data")
    before = read_ledger()
    assert main(["budgeted", "next", "study.csv", "--batch", "9"]) == 0
    after = read_ledger()
    assert after["format"] == 2 and before["asked"].items() <= after["asked"].items()
    assert all(after[key] == before[key] for key in before.keys() - {"format", "asked"})
    assert len(after["orders"]) == 3 and ("p3", "cough") not in cells(after["orders"])


@pytest.mark.parametrize("begun", [1, 2])
def test_a_study_goes_on_reading_its_table_as_it_began(lab, begun):
    written = {
        "marker": ["<5", "7", "UNK", "<5"],
        "sodium": ["120/80", "135/90", "110/70", "120/80"],
        "potassium": ["0389", "389", "0420", "420"],
        "colour": ["-", "1+", "2+", "1+"],
    }
    for index, row in enumerate(lab.rows[:8]):
        row |= {column: values[index % 4] for column, values in written.items()}
    options = {"label": "ill", "id": "id", "prices": "prices.csv"}
    options |= {"learning_budget": 200, "case_budget": 11}
    Path("study.ledger.json").write_text(json.dumps({"format": begun, "options": options}))
    for _ in range(2):  # the second call finds a ledger of format 2
        lab.call("--finish")
        columns = method_of(load("study-policy")).schema.columns
        assert [column.categories for column in columns] == {
            1: [("7", "<5", "UNK"), ("110/70", "120/80", "135/90"), (), ("1+", "2+")],
            2: [(), (), (), ("0389", "0420", "389", "420"), ("-", "1+", "2+")],
        }[begun]
        assert lab.spent == 0


def test_finishing_early_warns_and_every_leaf_gives_its_evidence(lab):
    lab.call(f"{IN_TURN} --bins 2 --batch 12")
    printed = lab.hand_in(only(lab.filled(), "marker"), "--finish --draw curve.svg")
    leaves = [line for line in printed.splitlines() if "Decide" in line]
    assert len(leaves) == 2 and all("may be" in x and "4 of marker" in x for x in leaves)
    assert "Too little is known" in printed and "without 8 open orders" in printed
    assert [point["spent"] for point in lab.ledger["curve"]] == [0, 28]
    assert "Learning curve for ill" in Path("curve.svg").read_text()


@pytest.mark.parametrize("arrived", [(), ("marker",), ("marker", "sodium")])
def test_columns_without_a_result_do_not_hinder_new_cases(lab, arrived):
    lab.call(f"{IN_TURN} --bins 2 --batch 12")
    printed = lab.hand_in(
        [row if row["column"] in arrived else row | {"result": ""} for row in lab.filled()],
        "--finish",
    )
    write_rows("new.csv", [row | lab.truth[row["id"]] | {"potassium": "high"} for row in lab.rows])
    policy = load("study-policy")
    decisions = predict(policy, "new.csv")["decision"].to_list()
    if not arrived:
        assert len(set(decisions)) == 1
        return
    assert tuple(column.name for column in method_of(policy).schema.columns) == arrived
    assert "'potassium', 'colour', of which the study has no result" in printed
    assert set(decisions[1::2]) == {"ill"} and "well" in decisions[::2]
    if arrived == ("marker",):
        assert "At a mean price of 7.00 a case" in printed


def test_the_policy_neither_names_nor_counts_a_result_that_one_patient_has(lab):
    colours = ["blue", "red"] * 10 + ["Zimmer", "Abara", "Okoro"]
    for row, colour in zip(lab.rows, colours, strict=False):
        row["colour"] = colour
    printed = lab.call(f"{START} --finish")
    assert not any(b"Abara" in path.read_bytes() for path in Path("study-policy").iterdir())

    def risk(colour):
        return load("study-policy").start(known={"colour": colour}).probabilities["ill"]

    assert risk("Abara") == risk("Zimmer") == pytest.approx(0.5)
    assert f"well ({1 - risk('blue'):.0%} likely" in printed and risk("red") > 0.9


def test_a_fall_too_small_to_print_is_not_called_zero():
    point = CurvePoint(spent=0, purchases=0, case_budget=1, error=Interval(0.2, 0.1, 0.3))
    assert [
        list(outlook([point], Forecast(2, 16, True, fall, 0)))[-1].partition(" by ")[2]
        for fall in (0.0004, 0.0123)
    ] == ["less than 0.001.", "about 0.012."]


def test_ample_results_end_the_warning_and_the_policy_can_be_evaluated(folder, capsys):
    lab = Laboratory(capsys, [f"P{index}" for index in range(200)])
    for row in lab.rows:
        row |= lab.truth[row["id"]] | {"marker": int(row["ill"] == "ill")}
    assert "Warning" not in lab.call(f"{START} --finish")
    assert lab.ledger["curve"][0]["error"][2] < 0.05
    assert main(["evaluate", "study-policy", "study.csv", "--out", "checked"]) == 0
