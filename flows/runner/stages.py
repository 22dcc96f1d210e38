"""Running DVC's graph with one Prefect task per stage, and showing the results."""

import logging
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import Any, ParamSpec
from urllib.parse import quote

import networkx
from prefect import get_run_logger, task
from prefect.artifacts import create_markdown_artifact
from prefect.cache_policies import NO_CACHE
from prefect.exceptions import FailedRun
from prefect.logging import get_logger
from prefect.states import Completed, Failed, State

from afa.core.errors import InputError
from flows.runner.environment import MLFLOW_ADDRESS
from flows.runner.run_workspace import Document, narrowed, with_params
from pipeline.system.failures import Exit, TemporaryError, describe
from pipeline.tracking.store import LOGIN_IN_ADDRESS
from pipeline.workspace.running import CHATTER, Show, cache_folder, require_written, run_dvc

Graph = dict[str, list[str]]  # by stage, those that it needs; in an order in which they can run

BAD_CONFIG = 251  # DVC's exit status
MISSING_PLUGIN = "to be installed"
LINES_OF_REASON = 3
NOT_SHOWN = re.compile(
    rf"{CHATTER.pattern}|WARNING: 'data/budgeted' is empty|Having any troubles"
    r"|ERROR: .*, exited with "
    r"|ERROR: failed to transfer '.*\.tmp'"  # another machine was still writing it
)
USE_THE_REMOTE = {"push", "pull", "--pull"}
QUOTED = re.compile(r'"(.+?)"')

States = dict[str, State[Any]]  # by stage

FIRST = "prepare"
LAST = ("report", "track")  # these need the whole matrix
UNAVAILABLE = "Unavailable"  # the name of a failure that is worth a retry
RETRY_SECONDS: list[float] = [5, 30]
Parameters = ParamSpec("Parameters")

COMPARED = ("stage2", "fixed_list", "all_features")
CELL_COLUMNS = ("Data set", "Seed", "Metric", "Chosen", "Score", *COMPARED)


@dataclass(frozen=True)
class Dvc:
    """A failure that a retry would not remove is a ChildProcessError."""

    root: Path
    url: str | None = None  # of the default remote of `root`, if stages or files pass through it

    @staticmethod
    def for_stages(root: Path, url: str) -> "Dvc":
        """Where the remote is this folder's own cache, stages have nothing to pull or push."""
        return Dvc(root, None if url == str(cache_folder(root)) else url)

    def graph(self) -> Graph:
        graph = networkx.DiGraph()
        for line in self.run("dag", "--dot").splitlines():
            if line.startswith('"'):
                networkx.add_path(graph, QUOTED.findall(line))
        position = {name: number for number, name in enumerate(graph)}
        order = networkx.lexicographical_topological_sort(graph, position.get)
        direct = networkx.transitive_reduction(graph)  # every edge would crowd Prefect's picture
        return {name: list(direct.predecessors(name)) for name in order}

    def reproduce(self, stage: str, show: Show) -> bool:
        """True if it had to run, as neither the cache nor the remote held its outputs."""
        pull = ["--pull"] if self.shares(stage) else []
        log = self.run("repro", "--single-item", stage, *pull, show=show)
        return f"Running stage '{stage}':" in log

    def shares(self, stage: str) -> bool:
        """The stages outside the matrix, such as the report, are each machine's own."""
        return self.url is not None and "@" in stage

    def push_stages(self, *stages: str) -> None:
        self.run("push", "--run-cache", *stages)

    def run(self, *arguments: str, show: Show | None = None) -> str:
        """Returns the log."""
        shown = show or get_logger(__name__).debug
        outcome = run_dvc(self.root, *arguments, show=lambda s: NOT_SHOWN.match(s) or shown(s))
        if arguments[0] != "push":  # there it is the remote that is full
            require_written(self.root, outcome)
        if not outcome.status:
            return outcome.log
        reason = _reason(outcome.log) if outcome.status > 0 else "DVC was killed"
        if outcome.stage_code == Exit.INTERRUPTED:
            raise KeyboardInterrupt
        if outcome.stage_code == Exit.TEMPORARY:
            raise TemporaryError(reason)
        if outcome.stage_code or outcome.status < 0 or USE_THE_REMOTE.isdisjoint(arguments):
            raise ChildProcessError(reason)
        lasting = outcome.status == BAD_CONFIG or MISSING_PLUGIN in outcome.log
        message = f"cannot use the DVC remote {self.url}: {reason}"
        raise InputError(message) if lasting else TemporaryError(message)


def _reason(log: str) -> str:
    """afa's own message, or else the end of a traceback or of DVC's errors."""
    lines = [line for line in log.splitlines() if not NOT_SHOWN.match(line)]
    _, found, message = "\n".join(["", *lines]).rpartition("\nafa: ")
    return message if found else "\n".join(lines[-LINES_OF_REASON:])


@dataclass(frozen=True)
class Row:
    dataset: str
    seed: int
    metrics: dict[str, Any] | None = None  # None if the cell failed

    def columns(self) -> list[object]:
        if self.metrics is None:
            return [self.dataset, self.seed, "", "failed"]
        chosen, methods = self.metrics["chosen"], self.metrics["methods"]
        scores = [f"{methods[name]['mean_score']:.4f}" for name in (chosen, *COMPARED)]
        return [self.dataset, self.seed, self.metrics["metric"], chosen, *scores]


def retrying_task(function: Callable[..., State[Any] | None]) -> Any:
    """DVC does the caching. Only a download or a server that failed is tried again."""

    @wraps(function)
    def attempt(*arguments: Any, **options: Any) -> State[Any]:
        try:
            return function(*arguments, **options) or Completed()
        except TemporaryError as error:
            return Failed(name=UNAVAILABLE, message=str(error))
        except (InputError, OSError) as error:
            return Failed(message=describe(error))

    return task(
        task_run_name=function.__name__,
        cache_policy=NO_CACHE,
        persist_result=False,
        retries=len(RETRY_SECONDS),
        retry_delay_seconds=RETRY_SECONDS,
        retry_condition_fn=lambda _task, _run, state: state.name == UNAVAILABLE,
    )(attempt)


@retrying_task
def stage(dvc: Dvc, name: str, push: bool) -> State[Any]:
    if not dvc.reproduce(name, get_run_logger().info):
        return Completed(name="Cached")
    if push and dvc.shares(name):  # at once, so that a killed worker loses only the stage it was in
        dvc.push_stages(name)
    return Completed()


def run_stages(
    dvc: Dvc, graph: Graph, names: Iterable[str], done: States | None = None, push: bool = False
) -> States:
    """In the graph's order. Prefect leaves a stage NotReady if one that it needs has failed."""
    states, wanted = dict(done or {}), set(names)
    for name, needs in graph.items():
        if name in wanted:
            named = stage.with_options(name=name.partition("@")[0], task_run_name=name)
            upstream = [states[need] for need in needs if need in states]
            states[name] = named(dvc, name, push, wait_for=upstream, return_state=True)
    return states


def failures(states: States) -> dict[str, str]:
    return {name: state.message or "" for name, state in states.items() if state.is_failed()}


def run_graph(dvc: Dvc, document: Document) -> tuple[list[Row], dict[str, str]]:
    """Every stage, with these params. Returns a row per cell, and why each failed stage failed."""
    workspace = with_params(dvc.root, document)
    graph = dvc.graph()
    states = run_stages(dvc, graph, graph.keys() - LAST)
    if not failures(states):
        states = run_stages(dvc, graph, LAST, states)
    failed = failures(states)
    rows = []
    for cell in workspace.cells():
        finished = states[f"evaluate@{cell.name}-{cell.seed}"].is_completed()
        rows.append(Row(cell.name, cell.seed, cell.metrics() if finished else None))
    if failed.keys() - LAST:
        # Report and log the others all the same.
        lost = {row.dataset for row in rows if row.metrics is None}
        params = workspace.params
        if datasets := [name for name in params.datasets if name not in lost]:
            experiments = [e for e in params.budgeted.experiments if f"budgeted@{e}" not in failed]
            with_params(dvc.root, narrowed(document, datasets, experiments))
            failed |= failures(run_stages(dvc, graph, [FIRST, *LAST]))
    return rows, failed


def publish_results(
    key: str,
    columns: Sequence[str],
    rows: Sequence[Sequence[object]],
    folders: Mapping[str, Path],
    failed: Mapping[str, str],
) -> State[Any]:
    """Publish the table, with where to find the rest. `failed` holds reasons, by what failed."""
    lines = [_table_line(columns), "|---" * len(columns) + "|", *map(_table_line, rows), ""]
    if address := os.environ.get(MLFLOW_ADDRESS):
        link = quote(LOGIN_IN_ADDRESS.sub("", address), safe=":/[]%")
        lines += [f"[Compare the runs in MLflow]({link})", ""]
    lines += [f"- {_text(what)}: {_text(path)}" for what, path in folders.items() if path.exists()]
    lines += [f"- **{_text(what)} failed:** {_text(why)}" for what, why in failed.items()]
    create_markdown_artifact("\n".join(lines), key=f"{key}-results")
    return final_state(failed)


def final_state(failed: Mapping[str, str]) -> State[Any]:
    if failed:
        return Failed(message="\n".join(f"{what}: {why}" for what, why in failed.items()))
    return Completed()


def without_tracebacks(flow: Callable[Parameters, State[Any]]) -> Callable[Parameters, State[Any]]:
    """What a user can act on ends the run with one message."""

    @wraps(flow)
    def guarded(*arguments: Parameters.args, **options: Parameters.kwargs) -> State[Any]:
        logging.getLogger("prefect.flow_runs").addFilter(_is_not_engine_traceback)
        try:
            return flow(*arguments, **options)
        except (InputError, TemporaryError, OSError) as error:
            return Failed(message=describe(error))

    return guarded


def _is_not_engine_traceback(record: logging.LogRecord) -> bool:
    """Prefect follows a Failed state with a traceback through its own engine."""
    return not (record.exc_info and isinstance(record.exc_info[1], FailedRun))


def _table_line(values: Sequence[object]) -> str:
    return f"| {' | '.join(map(_text, values))} |"


def _text(value: object) -> str:
    """Markdown that shows as the text itself."""
    return re.sub(r"[\\`*_\[\]<>|~&#!$]", r"\\\g<0>", " ".join(str(value).split()))
