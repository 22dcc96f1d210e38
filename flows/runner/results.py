"""What a flow run shows in Prefect: its result table, and its final state."""

import logging
import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import Any, ParamSpec
from urllib.parse import quote, urlsplit

from prefect.artifacts import create_markdown_artifact
from prefect.exceptions import FailedRun
from prefect.states import Completed, Failed, State

from afa.core.errors import InputError
from flows.runner.environment import MLFLOW_ADDRESS
from pipeline.system.failures import TemporaryError, describe
from pipeline.workspace.cell import Cell

Parameters = ParamSpec("Parameters")

COMPARED = ("stage2", "fixed_list", "all_features")
CELL_COLUMNS = ("Data set", "Seed", "Metric", "Chosen", "Score", *COMPARED)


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


def cell_row(cell: Cell, states: Mapping[str, State[Any]]) -> Row:
    if states[f"evaluate@{cell.name}-{cell.seed}"].is_completed():
        return Row(cell.name, cell.seed, cell.metrics())
    return Row(cell.name, cell.seed)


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
        lines += [f"[Compare the runs in MLflow]({_without_login(address)})", ""]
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


def _without_login(address: str) -> str:
    parts = urlsplit(address)
    return quote(parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl(), safe=":/[]%")
