"""What Prefect adds to a run, and what a second worker takes off a sweep.

python -m benchmarks.flows [idle] [cold] [sweep]

Without arguments, all three. `cold` trains Spambase twice, and `sweep` trains breast_cancer eight
times. `idle` takes a minute after `cold`; alone, it first trains with tiny settings. A flow is
timed from the request to its final state, so the worker's poll and its imports count. A change to
afa's source meanwhile makes stages run again, and spoils the figures.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import datetime
from pathlib import Path
from statistics import median
from typing import Any

from pipeline.system.terminal import switch_off_telemetry
from pipeline.tracking.store import local_store
from pipeline.workspace.params import update_params
from pipeline.workspace.workspace import Workspace
from tests.flows.services import FINAL, Server, Service, free_ports
from tests.pipeline.sandbox import overrides
from tests.toy import TINY

BIN = Path(sys.executable).parent
MEASUREMENTS = ("idle", "cold", "sweep")
IDLE_REPEATS = 3
# A second for DVC to start, and each stage's share of the start of the flow.
SECONDS_PER_STAGE = 2
TARGET_PER_STAGE = f"≤ {SECONDS_PER_STAGE} s"
POLL_SECONDS = 3  # asking the server takes CPU from the run
COLD = ("spambase",)
SMALL = ("breast_cancer", *overrides(TINY))
SWEPT = ("breast_cancer", "refine.enabled=false")  # the paper's method, at its default schedules
SWEEP_SEEDS = [0, 1, 2, 3]

Line = tuple[str, str, str, bool]  # what, target, measured, met


def new_workspace(root: Path, dataset: str, *settings: str) -> Path:
    subprocess.run([BIN / "afa", "init", root, "--dataset", dataset], check=True, stdout=sys.stderr)
    update_params(root / "params.yaml", ["budgeted.experiments=[]", *settings])
    with local_store(Workspace(root)):  # `afa schedule` would make it before the clock starts
        return root


@contextmanager
def scheduled(root: Path, workers: int = 0) -> Iterator[Server]:
    """Each worker has a folder, a cache and a core of its own."""
    port = free_ports()
    server = Server(port, root.name)
    with ExitStack() as stack:
        scheduler = Service(
            ["schedule", root, "--port", port, "--no-worker"], root / "schedule.log"
        )
        stack.callback(scheduler.stop)
        scheduler.ready()
        for core in sorted(os.sched_getaffinity(0))[:workers]:
            folder = root.with_name(f"{root.name}-core-{core}")
            words = ["worker", folder, "--cores", 1]
            worker = Service(words, root / f"worker-{core}.log", PREFECT_API_URL=server.api)
            stack.callback(worker.stop)
            os.sched_setaffinity(worker.process.pid, {core})
            worker.ready()
        yield server


def timed_flow(server: Server, flow: str, **parameters: Any) -> tuple[float, str]:
    """Its seconds, and the run's id."""
    start = time.time()
    run = server.start(flow, **parameters)
    while (state := server.state(run))["type"] not in FINAL:
        time.sleep(POLL_SECONDS)
    if state["type"] != "COMPLETED":
        raise SystemExit(f"{flow}: {state['message']}\n{server.log(run)}")
    seconds = datetime.fromisoformat(state["timestamp"]).timestamp() - start
    print(f"{flow} took {seconds:.1f} s", file=sys.stderr)
    return seconds, run


def idle_seconds(server: Server) -> tuple[float, int]:
    """Also the number of stages, each of which is one start of DVC."""
    seconds, run = timed_flow(server, "train")
    tasks = server.settled_tasks(run, "track")
    if ran := [name for name, state in tasks.items() if state != "Cached" and name != "prepare"]:
        raise SystemExit(f"The flow had something to do: {', '.join(ran)}. Did the source change?")
    return seconds, len(tasks)


def training(folder: Path, idle: bool, cold: bool) -> Iterator[Line]:
    if cold:
        plain = new_workspace(folder / "plain", *COLD)
        start = time.perf_counter()
        subprocess.run([BIN / "dvc", "repro"], cwd=plain, check=True, stdout=sys.stderr)
        dvc = time.perf_counter() - start
    with scheduled(new_workspace(folder / "flow", *(COLD if cold else SMALL))) as server:
        flow, run = timed_flow(server, "train")
        if cold:
            extra = (flow - dvc) / len(server.settled_tasks(run, "track"))
            what = "What a cold flow on Spambase adds to `dvc repro`, per stage"
            measured = f"{extra:.1f} s ({flow:.0f} s against {dvc:.0f} s)"
            yield what, TARGET_PER_STAGE, measured, extra <= SECONDS_PER_STAGE
        if idle:
            runs = [idle_seconds(server) for _ in range(IDLE_REPEATS)]
            seconds, stages = median(seconds for seconds, _ in runs), runs[0][1]
            measured = f"{seconds / stages:.1f} s ({seconds:.0f} s for {stages} stages)"
            what = "A flow with nothing to do, per stage"
            yield what, TARGET_PER_STAGE, measured, seconds <= SECONDS_PER_STAGE * stages


def sweeps(folder: Path) -> Line:
    seconds = []
    for workers in (1, 2):
        with scheduled(new_workspace(folder / f"sweep-{workers}", *SWEPT), workers) as server:
            seconds.append(timed_flow(server, "sweep", seeds=SWEEP_SEEDS)[0])
    one, two = seconds
    measured = f"{one / two:.2f} × ({two:.0f} s against {one:.0f} s)"
    what = "Four seeds of breast_cancer without `refine` on two single-core workers, against one"
    return what, "≥ 1.6 × as fast", measured, one >= 1.6 * two


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"of {', '.join(MEASUREMENTS)}")
    names = set(parser.parse_args().names or MEASUREMENTS)
    if not names <= set(MEASUREMENTS):
        parser.error(f"choose from {', '.join(MEASUREMENTS)}")
    switch_off_telemetry()
    os.environ.pop("MLFLOW_TRACKING_URI", None)
    lines: list[Line] = []
    with tempfile.TemporaryDirectory() as folder:
        if names & {"idle", "cold"}:
            lines += training(Path(folder), "idle" in names, "cold" in names)
        if "sweep" in names:
            lines.append(sweeps(Path(folder)))
    print("| | Target | Measured | Met |\n|---|---|---|---|")
    for what, target, measured, met in lines:
        print(f"| {what} | {target} | {measured} | {'yes' if met else 'no'} |")


if __name__ == "__main__":
    main()
