"""`afa schedule` and `afa worker` as real processes on loopback, and a client for their server."""

import os
import re
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import httpx
import psutil

from pipeline.system.processes import is_alive

PATIENCE = 400
NOT_INHERITED = re.compile("PREFECT_.*|MLFLOW_.*|.*_PROXY", re.IGNORECASE)
FINAL = {"COMPLETED", "FAILED", "CRASHED", "CANCELLED"}


def until(condition, what):
    deadline = time.monotonic() + PATIENCE
    while not (found := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.5)
    return found


def free_ports():
    """The first of two in a row."""
    while True:
        with suppress(OSError), socket.create_server(("127.0.0.1", 0)) as first:
            port = first.getsockname()[1]
            socket.create_server(("127.0.0.1", port + 1)).close()
            return port


class Service:
    """`site` is a folder that the wheel was installed in; without one, this environment's afa."""

    def __init__(self, words, log: Path, site: Path | None = None, preexec_fn=None, **variables):
        self.log = log
        kept = {k: v for k, v in os.environ.items() if not NOT_INHERITED.fullmatch(k)}
        installed = {"PYTHONPATH": str(site)} if site else {}
        with log.open("w") as output:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", "pipeline.cli", *map(str, words)],
                env=kept | installed | variables,
                stdout=output,
                stderr=subprocess.STDOUT,
                start_new_session=True,
                preexec_fn=preexec_fn,
            )

    def ready(self):
        def started():
            assert self.process.poll() is None, self.log.read_text()
            return "started!" in self.log.read_text()

        until(started, self.log.name)
        return self

    def running(self, words):
        """Its processes whose command lines hold the words."""
        found = []
        for process in self.family():
            with suppress(psutil.NoSuchProcess):
                if words in " ".join(process.cmdline()):
                    found.append(process)
        return found

    def family(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def stop(self, number=signal.SIGTERM):
        """Signals the command alone, and waits until all that it started has gone too."""
        if self.process.poll() is None:
            family = self.family()
            self.process.send_signal(number)
            self.process.wait(PATIENCE)
            until(lambda: not any(map(is_alive, family)), "its processes to end")


class Server:
    def __init__(self, port, name):
        self.address, self.name = f"http://127.0.0.1:{port}", name
        self.api = f"{self.address}/api"
        self.http = httpx.Client(base_url=self.api, timeout=60, trust_env=False)

    def get(self, path):
        return self._request("GET", path)

    def post(self, path, body):
        return self._request("POST", path, json=body)

    def patch(self, path, body):
        return self._request("PATCH", path, json=body)

    def _request(self, method, path, **options):
        def answered():  # 503 says that SQLite is busy; Prefect's own client tries again too
            response = self.http.request(method, path, **options)
            return response.status_code != 503 and response

        response = until(answered, path).raise_for_status()
        return response.json() if response.content else None

    def deployment(self, flow):
        return self.get(f"/deployments/name/{flow}/{self.name}")

    def start(self, flow, **parameters):
        path = f"/deployments/{self.deployment(flow)['id']}/create_flow_run"
        return self.post(path, {"parameters": parameters})["id"]

    def state(self, run):
        return self.get(f"/flow_runs/{run}")["state"]

    def finish(self, run):
        until(lambda: self.state(run)["type"] in FINAL, "the flow run to end")
        return self.state(run)

    def tasks(self, run):
        """By name, the name of each task's state."""
        return {task["name"]: task["state_name"] for task in self.task_runs(run)}

    def task_runs(self, run):
        return self.post("/task_runs/filter", {"flow_runs": {"id": {"any_": [run]}}})

    def settled_tasks(self, run, last):
        """Tasks reach the server in order, some time after they ran."""
        over = {"Completed", "Cached", "Failed", "Unavailable", "NotReady"}
        until(lambda: self.tasks(run).get(last) in over, f"the task {last}")
        return self.tasks(run)

    def children(self, run):
        return self.post(
            "/flow_runs/filter", {"flow_runs": {"parent_flow_run_id": {"any_": [run]}}}
        )

    def queue_cell(self, sweep):
        """A run that waits on behalf of `sweep`, and that no worker will take."""
        task = self.post("/task_runs/", {"flow_run_id": sweep, "task_key": "c", "dynamic_key": "0"})
        flow = self.get("/flows/name/cell")["id"]
        cell = {"flow_id": flow, "parent_task_run_id": task["id"], "state": {"type": "SCHEDULED"}}
        return self.post("/flow_runs/", cell)["id"]

    def table(self, run):
        (artifact,) = self.post("/artifacts/filter", {"flow_runs": {"id": {"any_": [run]}}})
        return artifact["data"]

    def log(self, run):
        entries = self.post("/logs/filter", {"logs": {"flow_run_id": {"any_": [run]}}})
        return "\n".join(entry["message"] for entry in entries)
