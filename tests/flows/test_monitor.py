"""The flow `monitor`, against real servers."""

import json
import re
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest

from afa.core.errors import InputError
from afa.policy import id_of
from afa.running.monitoring import Period
from afa.storage.policy_folder import policy_id
from flows.monitor import _periods, _watched, evaluate, track
from pipeline.workspace.workspace import Workspace
from tests.evaluation.validation.samples import clinic
from tests.pipeline.conftest import copy  # noqa: F401

POLICY = "data/ward_7/seed-0/policy"


def month(seed):
    random = np.random.default_rng(seed + 1)
    table = pl.DataFrame(random.normal(size=(150, 4)).round(2), list("abcd"))
    ill = table["a"] + table["b"] + 0.5 * random.normal(size=150) > 0
    return table.with_columns(ill=np.where(ill, "yes", "no"))


def test_a_period_with_an_alarm_fails_the_run(study):
    server, folder = study.server, study.home.root / "periods"
    folder.mkdir()
    month(8).drop("ill").write_csv(folder / "2027-8.csv")
    month(9).write_csv(folder / "2027-9.csv")
    month(10).with_columns(c=None).write_csv(folder / "2027-10.csv")
    month(11).with_columns(ill=pl.lit("Quimby")).write_csv(folder / "2027-11.csv")
    state = server.finish(run := server.start("monitor", policy=POLICY))
    assert state["name"] == "Failed"
    assert re.fullmatch(r"2027-10: “c”.*\n2027-11: .*'ill'.*", state["message"])
    tasks = server.settled_tasks(run, "track")
    assert [tasks[f"2027-{n}"] for n in (8, 9, 10, 11)] == [*["Completed"] * 3, "Failed"]

    (logged,) = (r for r in study.home.runs() if "monitor" in r.data.tags)
    history = study.home.mlflow().get_metric_history
    assert [m.value for m in history(logged.info.run_id, "period/alarms")] == [0, 0, 1, 1]
    assert [m.step for m in history(logged.info.run_id, "period/auroc")] == [2, 3]
    assert "Quimby" in Path(re.search("see (.*)[.]", state["message"])[1]).read_text()
    public = [server.log(run), server.table(run), json.dumps(logged.data.tags)]
    assert "Quimby" not in "".join([*public, study.scheduler.log.read_text()])


def test_the_champion_is_watched_and_its_page_says_how_it_stands(copy):  # noqa: F811
    home = Workspace(copy.root)
    policy, version = _watched(home, "ward_7", "", ())
    assert id_of(policy) == policy_id(copy.root / POLICY)
    tags = {"afa.series": "a", "policy": id_of(policy), "version": version}
    for _ in range(2):
        assert track.fn(home, "ward_7", {"May": Period()}, {"May": ["Moved."]}, tags).is_completed()
    assert "May" in copy.mlflow().get_model_version("ward_7", version).tags["monitor"]
    assert sum("monitor" in run.data.tags for run in copy.runs()) == 1


def test_a_file_is_evaluated_again_only_once_its_outcomes_have_come(tmp_path):
    policy, _, table = clinic()
    home, files = SimpleNamespace(root=tmp_path), {"source": tmp_path / "May.csv"}
    early = table.drop("state")
    for cases, state in (early, "Completed"), (early, "Cached"), (table, "Completed"):
        cases.write_csv(files["source"])
        assert evaluate.fn(home, policy, tmp_path / "May", files, {}, 12).name == state


def test_periods_are_in_the_order_of_their_numbers(tmp_path):
    for name in ("w10.csv.gz", "w9.XLSX", "w8.csv", "~$w9.xlsx", ".w11.csv"):
        (tmp_path / name).touch()
    assert list(_periods(tmp_path, since="w9")) == ["w9", "w10"]
    with pytest.raises(InputError, match="w7"):
        _periods(tmp_path, since="w7")
    (tmp_path / "w8.parquet").touch()
    with pytest.raises(InputError, match="w8"):
        _periods(tmp_path)
