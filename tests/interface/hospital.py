"""Samples of what a hospital stores: policies with rules, from records or repaired, and a log."""

import numpy as np
import polars as pl

import afa
from afa.batch import predict
from examples.make_example import PENALTIES, make_patients
from pipeline.cli import main
from pipeline.serving.messages import load_identified
from tests import toy
from tests.pipeline.serving.record_system import ROUTE, call_of, lines, observation, server

RULES = """\
column,price,panel,always,only_if,critical_low,critical_high,code,unit
age,0,,,,,,,years
complaint,2,,yes,,,,1-1,
smoker,1,,,,,,2-2,
temperature,1,,,,32,38.6,3-3,Cel
white_cells,9,blood count,,,,,4-4,
haemoglobin,9,blood count,,,11.5,,5-5,
white_cells,4,,,,,,,
crp,14,,,age >= 55,,,6-6,
troponin,45,,,complaint = 'chest pain' or age > 80,,,7-7,
chest_ct,120,,,,,,8-8,
"""
TESTS = ["temperature", "crp", "troponin"]


def records_of(patients):
    """A row per stay, and a row per result: some before the decision at 24 h, and most after."""
    stays = patients.with_row_index("stay_id")
    results = stays.unpivot(TESTS, index="stay_id", variable_name="test").drop_nulls()
    hours = np.random.default_rng(0).integers(12, 52, len(results))
    results = results.with_columns(collected=pl.Series([f"{hour}:00" for hour in hours]))
    return stays.select("stay_id", "age", "outcome"), results


def train(folder):
    patients = make_patients(700, seed=0)
    small = toy.TINY | {"refine": toy.TINY["refine"] | {"enabled": False, "effort": 0.1}}
    shared = {"params": small, "verbose": False, "positive": "admit"}
    (folder / "rules.csv").write_text(RULES)
    (folder / "penalties.csv").write_text(PENALTIES)
    ruled = shared | {"prices": folder / "rules.csv", "by": ["smoker"], "empty": "unavailable"}
    costed = ruled | {"penalties": folder / "penalties.csv", "mean_budget": 40}
    rules = afa.fit(patients[:400], "outcome", method="stopped_list", **costed)
    stays, results = records_of(patients[:300])
    prices = {"age": 0, "temperature": 1, "crp": 14, "troponin": 45}
    timed = shared | {"results": results, "at": ["24h", "36h"], "prices": prices}
    return {
        "rules": rules,
        "recalibrated": rules.recalibrate(make_patients(200, seed=1), verbose=False),
        "subgroups": afa.fit(
            patients.drop_nulls("smoker"),
            "outcome",
            method="stopped_list",
            sensitivity=0.7,
            **ruled,
        ),
        "records": afa.fit(stays, "outcome", method="stage2", **timed),
    }


def pilot(folder, cases):
    """A line of each route."""
    policy, identity = load_identified(folder / "policies/rules", ())
    log = folder / "pilot.jsonl"
    service = server(policy, log, silent=True, identity=identity)
    ids = [f"e{case}" for case in range(len(cases))]
    cases.select(case_id=pl.Series(ids), outcome="outcome").write_csv(folder / "outcomes.csv")
    service.post(ROUTE, json=call_of(observation("1-1", "chills"), case=ids[0])).raise_for_status()
    said = {"card": lines(log)[0]["cards"][0]["uuid"], "outcome": "overridden"}
    feedback = {"feedback": [said | {"outcomeTimestamp": "2027-01-01T00:00:00Z"}]}
    service.post(f"{ROUTE}/feedback", json=feedback).raise_for_status()
    one = {"case_id": ids[1], "chart": {"age": 61}, "known": {"complaint": "cough"}}
    service.post("/next", json=one).raise_for_status()
    batch = {"case_ids": ids[2:], "cases": cases.drop("outcome")[2:].to_dicts()}
    service.post("/batch", json=batch).raise_for_status()


def freeze_hospital(folder):
    cases = make_patients(60, seed=2)
    cases.write_csv(folder / "cases.csv")
    for name, table in zip(("stays", "results"), records_of(cases), strict=True):
        table.write_csv(folder / f"{name}.csv")
    for name, policy in train(folder).items():
        policy.save(folder / "policies" / name)
        table, results = ("stays", folder / "results.csv") if name == "records" else ("cases", None)
        found = predict(policy, folder / f"{table}.csv", results=results)
        found.write_ndjson(folder / "policies" / f"{name}.ndjson")
    pilot(folder, cases)
    files = [folder / "policies/rules", folder / "outcomes.csv", "--log", folder / "pilot.jsonl"]
    assert main(["evaluate", *map(str, files), "--out", str(folder / "pilot")]) == 0
    (folder / "pilot/report.html").unlink()
