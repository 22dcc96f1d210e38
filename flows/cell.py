"""The flow that a worker runs for a sweep: one data set, at one seed, with one set of params."""

from pathlib import Path
from typing import Any

from prefect import flow
from prefect.states import State

from afa.core.errors import InputError
from afa.core.privacy import withhold
from flows.cluster.remote import default_remote, fetch
from flows.runner.environment import worker_folder
from flows.runner.run_workspace import run_folder
from flows.runner.stages import (
    FIRST,
    LAST,
    Dvc,
    failures,
    final_state,
    retrying_task,
    run_stages,
    without_tracebacks,
)
from pipeline.system.outputs import remove
from pipeline.workspace.creation import keep_workspace_private
from pipeline.workspace.fingerprints import stage_fingerprints
from pipeline.workspace.params import PARAMS_FILE, update_params
from pipeline.workspace.workspace import digest_of


@flow
@without_tracebacks
def cell(files: dict[str, str], remote_url: str, code: str, withheld: int = 0) -> State[Any]:
    """Train one cell of a sweep. Only sweeps start it, and its parameters are internal.

    Args:
        files: The hashes of params.yaml and of the data, by path.
        remote_url: Where they are, unless the worker's folder has a default DVC remote.
        code: The hash of the sweep's afa and libraries.
        withheld: The permissions that the data's files deny, as a umask.
    """
    if code != code_digest():
        raise InputError(
            "this worker's afa or its libraries differ from the sweep's; "
            "install the same versions on every machine"
        )
    if outside := [name for name in files if Path(name).is_absolute() or ".." in Path(name).parts]:
        raise InputError(f"{outside[0]} is not a path inside the cell")
    remote = default_remote(worker_folder(), remote_url)
    with run_folder(worker_folder(), "cell", files, remote=remote) as root:
        if withheld:
            withhold(root, withheld)
            keep_workspace_private(worker_folder(), [root])
        fetched = fetch_inputs(Dvc(root, remote["url"]), files, return_state=True)
        if not fetched.is_completed():
            return final_state({fetch_inputs.name: fetched.message})
        update_params(root / PARAMS_FILE)
        dvc = Dvc.for_stages(root, remote["url"])
        graph = dvc.graph()
        states = run_stages(dvc, graph, graph.keys() - LAST, push=True)
        if dvc.url and not failures(states):
            shared = list(filter(dvc.shares, states))
            states[push_results.name] = push_results(dvc, shared, return_state=True)
        failed = failures(states)
        if not failed:  # else it may hold a point to resume from
            remove(root)
        return final_state(failed)


@retrying_task
def fetch_inputs(dvc: Dvc, files: dict[str, str]) -> None:
    fetch(dvc, files)


@retrying_task
def push_results(dvc: Dvc, stages: list[str]) -> None:
    """A stage that came from this worker's cache may not be on the remote yet."""
    dvc.push_stages(*stages)


def code_digest() -> str:
    """Unless two machines agree on this, DVC will not take one's results for the other's."""
    return digest_of(stage_fingerprints(FIRST, *LAST))
