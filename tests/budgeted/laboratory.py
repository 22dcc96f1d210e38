"""Plays a study's coordinator and its laboratory, in the current folder."""

import csv
import json
from pathlib import Path

import numpy as np

from pipeline.cli import main

PRICES = """column,price,panel,group,group_fee
marker,2,,blood,5
sodium,3,salts,blood,5
potassium,3,salts,blood,5
colour,1,,,
"""
COLUMNS = ("marker", "sodium", "potassium", "colour")
START = "--label ill --id id --prices prices.csv --learning-budget 200 --case-budget 11"


def read_rows(path):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def write_rows(path, rows, delimiter=","):
    with Path(path).open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]), delimiter=delimiter)
        writer.writeheader()
        writer.writerows(rows)


def read_ledger():
    return json.loads(Path("study.ledger.json").read_text())


def bill(cells):
    """Of (patient, test) pairs, by the price list."""
    drawn = {patient for patient, test in cells if test != "colour"}
    return sum({"marker": 2, "salts": 3, "colour": 1}[test] for _, test in cells) + 5 * len(drawn)


class Laboratory:
    def __init__(self, capsys, ids=None):
        self.capsys, random = capsys, np.random.default_rng(0)
        ids = ids or [f"P{index}" for index in range(24)]
        self.truth = {
            name: {
                "marker": f"{index % 2 * 3 + random.random():.2f}",
                "sodium": str(random.integers(130, 133)),
                "potassium": str(random.integers(3, 5)),
                "colour": str(random.choice(["red", "blue"])),
            }
            for index, name in enumerate(ids)
        }
        self.rows = [
            {"id": name, "ill": ["well", "ill"][index % 2]} | dict.fromkeys(COLUMNS, "")
            for index, name in enumerate(ids)
        ]
        Path("prices.csv").write_text(PRICES)
        write_rows("study.csv", self.rows)

    def call(self, options="", code=0):
        write_rows("study.csv", self.rows)
        result = main(["budgeted", "next", "study.csv", *options.split()])
        printed = self.capsys.readouterr()
        assert result == code, printed.err
        return printed.out + printed.err

    def filled(self, worklist=1):
        rows = read_rows(f"study.worklist-{worklist}.csv")
        return [r | {"result": self.truth[r["patient"].lstrip("'")][r["column"]]} for r in rows]

    def hand_in(self, rows, options="", code=0, delimiter=","):
        write_rows("back.csv", rows, delimiter)
        return self.call(f"--results back.csv {options}", code)

    @property
    def ledger(self):
        return read_ledger()

    @property
    def spent(self):
        return sum(entry["price"] for entry in self.ledger["paid"])

    def orders(self, state="open"):
        return [order for order in self.ledger["orders"] if order["state"] == state]
