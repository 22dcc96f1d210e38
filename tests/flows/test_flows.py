"""The budgeted flow, sweeps and the commands, against a real server."""

import re
import signal
import time
from pathlib import Path

from joblib import cpu_count
from prefect.client.orchestration import SyncPrefectClient

from flows.cluster.workers import LABEL, SweepWatchdog
from pipeline.system.failures import Exit
from tests.flows.services import PATIENCE, until


def test_budgeted_learning_retries_a_download_and_trains_no_data_set(study):
    server, overrides = study.server, ["budgeted.purchases=3", "budgeted.folds=2"]
    run = server.start("budgeted", experiments=["votes"], overrides=overrides)
    until(lambda: "Retry 1/2" in study.scheduler.log.read_text(), "the download to fail")
    study.downloads.mended = True

    assert server.finish(run)["name"] == "Completed"
    tasks = server.settled_tasks(run, "track")
    assert tasks == dict.fromkeys(["prepare", "budgeted@votes", "report", "track"], "Completed")
    table = server.table(run)
    policies = re.findall(r"^\| votes \|.*\| 3 \| 0\.\d{4} \| 0\.\d{4} \|$", table, re.MULTILINE)
    logged = [r for r in study.home.runs("budgeted") if r.data.tags["experiment"] == "votes"]
    assert len(policies) == len(logged) > 1
    report = re.search("Report: (.*)", table)[1].replace("\\", "")
    assert "votes" in Path(report).read_text().lower()


def test_a_sweep_survives_the_death_of_one_of_two_workers(study, tmp_path):
    server, home = study.server, study.home
    home.run("dvc", "remote", "add", "--local", "--default", "shared", str(tmp_path / "remote"))
    home.run("dvc", "push", "--run-cache")
    workers = {name: study.service("worker", tmp_path / name, log=f"{name}.log") for name in "ab"}
    try:
        for worker in workers.values():
            worker.ready()
        run = server.start("sweep", vary=[{"key": "evaluate.draws", "values": "110, 120"}])
        until(lambda: workers["a"].running("pipeline.stage evaluate"), "a cell's last stage")
        workers["a"].stop(signal.SIGKILL)
        assert server.finish(run)["name"] == "Completed"
    finally:
        for worker in workers.values():
            worker.stop()

    cells = server.children(run)
    assert sorted(cell["state_type"] for cell in cells) == ["COMPLETED", "COMPLETED", "CRASHED"]
    (crashed,) = (cell for cell in cells if cell["state_type"] == "CRASHED")
    (again,) = (c for c in cells if c["name"] == crashed["name"] and c is not crashed)
    tasks = server.settled_tasks(again["id"], "push_results")
    ran = {name for name, state in tasks.items() if state != "Cached"}
    # The rest was on the remote, so no worker trained anything.
    assert not any("Running stage 'classifier" in w.log.read_text() for w in workers.values())
    assert ran == {"fetch_inputs", "prepare", "evaluate@ward_7-0", "push_results"}
    for name, worker in workers.items():
        assert f"on {max(1, cpu_count() // 2)} core(s)" in worker.log.read_text()
        assert any((tmp_path / name / ".dvc/cache/files").rglob("*.dir"))

    gathered = {task["state_name"] for task in server.task_runs(run) if "@" in task["name"]}
    assert gathered == {"Cached"}
    assert re.findall(r"^\| evaluate.draws=(\d+) .* 0\.\d{4} \|$", server.table(run), re.M) == [
        "110",
        "120",
    ]
    logged = [r.data.params for r in home.runs() if r.info.run_name.startswith("stage2 seed 0")]
    assert sorted(p["evaluate.draws"] for p in logged if p["evaluate.draws"] != "100") == [
        "110",
        "120",
    ]


def test_the_cells_of_a_killed_sweep_are_cancelled(study):
    server = study.server
    until(lambda: not study.scheduler.running("prefect.engine"), "earlier runs to exit")
    run = server.start("sweep", seeds=[1, 2])
    until(lambda: len(server.children(run)) == 2, "its cells to be queued")
    for process in study.scheduler.running("prefect.engine"):
        process.kill()

    assert server.finish(run)["type"] == "CRASHED"
    assert [server.finish(cell["id"])["type"] for cell in server.children(run)] == ["CANCELLED"] * 2


def test_a_worker_cancels_the_cells_of_a_sweep_that_has_fallen_silent(study):
    server, watchdog = study.server, SweepWatchdog(timeout=0.5)
    running = {"flow_id": server.get("/flows/name/sweep")["id"], "state": {"type": "RUNNING"}}
    sweep = server.post("/flow_runs/", running)["id"]
    with SyncPrefectClient(server.api, httpx_settings={"trust_env": False}) as client:
        cell = client.read_flow_run(server.queue_cell(sweep))
        for heartbeat, expected in [(1, "SCHEDULED"), (2, "SCHEDULED"), (2, "CANCELLED")]:
            client.update_flow_run_labels(sweep, {LABEL: heartbeat})
            watchdog.check(client, cell)
            assert server.state(cell.id)["type"] == expected
            time.sleep(watchdog.timeout)


def test_schedule_joins_a_running_server_and_keeps_its_schedules(study, tmp_path):
    server, twin = study.server, tmp_path / study.home.root.name
    twin.mkdir()
    (twin / "params.yaml").write_text("datasets: {digits: {preset: digits}}\n")
    elsewhere = {"MLFLOW_TRACKING_URI": study.mlflow_address}

    for folder, message in [(study.home.root, "already running"), (twin, "another workspace")]:
        refused = study.service("schedule", folder, log="refused.log", **elsewhere)
        assert refused.process.wait(PATIENCE) == Exit.BAD_INPUT
        assert message in refused.log.read_text()

    words = ("schedule", twin, "--name", "twin", "--pool", "other")
    joined = study.service(*words, log="twin.log", **elsewhere).ready()
    try:
        deployment = server.get("/deployments/name/train/twin")["id"]
        yearly = {"schedule": {"cron": "0 0 1 1 *"}, "active": False}
        server.post(f"/deployments/{deployment}/schedules", [yearly])
        server.patch(f"/deployments/{deployment}", {"parameters": {"seeds": [7]}})
        path = f"/deployments/{deployment}/create_flow_run"
        orphan = server.post(path, {"state": {"type": "RUNNING"}})["id"]
        cell = server.queue_cell(orphan)
    finally:
        joined.stop(signal.SIGKILL)

    restarted = study.service(*words, log="twin.log", **elsewhere).ready()
    try:
        kept = server.get("/deployments/name/train/twin")
        assert len(kept["schedules"]) == 1 and kept["parameters"] == {"seeds": [7]}
        assert server.state(orphan)["type"] == "CRASHED"
        assert server.state(cell)["type"] == "CANCELLED"
    finally:
        restarted.stop()
    assert restarted.process.returncode == 0 and "Traceback" not in restarted.log.read_text()
