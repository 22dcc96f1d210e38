"""Running a workspace's DVC graph, with one Prefect task per stage."""

from collections.abc import Callable, Iterable
from functools import wraps
from typing import Any

from prefect import get_run_logger, task
from prefect.cache_policies import NO_CACHE
from prefect.states import Completed, Failed, State

from afa.core.errors import InputError
from flows.runner.dvc_commands import Dvc, Graph
from flows.runner.results import Row, cell_row
from flows.runner.run_params import Document, narrowed
from flows.runner.run_workspace import with_params
from pipeline.system.failures import TemporaryError, describe

States = dict[str, State[Any]]  # by stage

FIRST = "prepare"
LAST = ("report", "track")  # these need the whole matrix
UNAVAILABLE = "Unavailable"  # the name of a failure that is worth a retry
RETRY_SECONDS: list[float] = [5, 30]


def retrying_task(function: Callable[..., State[Any]]) -> Any:
    """DVC does the caching. Only a download or a server that failed is tried again."""

    @wraps(function)
    def attempt(*arguments: Any, **options: Any) -> State[Any]:
        try:
            return function(*arguments, **options)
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
    rows = [cell_row(cell, states) for cell in workspace.cells()]
    if failed.keys() - LAST:
        # Report and log the others all the same.
        lost = {row.dataset for row in rows if row.metrics is None}
        params = workspace.params
        if datasets := [name for name in params.datasets if name not in lost]:
            experiments = [e for e in params.budgeted.experiments if f"budgeted@{e}" not in failed]
            with_params(dvc.root, narrowed(document, datasets, experiments))
            failed |= failures(run_stages(dvc, graph, [FIRST, *LAST]))
    return rows, failed
