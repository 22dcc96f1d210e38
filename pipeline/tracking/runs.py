"""MLflow's runs: what each should hold, read from the artifacts, and writing it exactly once."""

import csv
import json
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from pathlib import PurePosixPath
from typing import Any

from matplotlib.figure import Figure
from mlflow import MlflowClient
from mlflow.entities import Metric, Param, RunTag
from mlflow.exceptions import MlflowException

from afa import graph
from afa.core.step import LAST_STAGE, RIVALS_STAGE, Step
from afa.graph import CLASSIFIER, METHODS, STAGE2
from afa.metrics.practice import PRACTICE
from afa_mlflow import ARTIFACTS
from pipeline.report.colours import COLOURS
from pipeline.report.paper import Paper, poster_rows
from pipeline.report.plots import report_style
from pipeline.tracking.connection import open_store
from pipeline.tracking.store import database_file
from pipeline.workspace.cell import Cell, history_file
from pipeline.workspace.params import RESERVED_NAME
from pipeline.workspace.workspace import (
    Workspace,
    digest_of,
    file_digest,
    lineage,
    read_curves,
    read_receipt,
    results_file,
)

Series = dict[str, list[tuple[int, float]]]  # metric → (step, value)

DATA_PARAMS = "data"

_LEARNING = {"seed", "purchases", "depth"}
_ON_A_TABLE = _LEARNING | {"folds", "repeats"}
SETTINGS_USED = {  # by budgeted experiment
    "coins": {"seed", "coins", "flips", "coin_trials"},
    "synthetic": _LEARNING | {"synthetic_trials"},
    "heart": _ON_A_TABLE | {"case_budget"},
}
KEY_TAG, NAME_TAG = "afa.key", "afa.name"
CHANGES_IN_NAME = 2


@dataclass(frozen=True)
class Record:
    experiment: str
    name: str
    params: dict[str, Any]
    metrics: Series
    tags: dict[str, str]
    chosen: bool | None = None  # not part of the key: another method's result can change it
    figures: Callable[[], dict[str, Figure]] = dict  # by name; drawn only for a new run

    @property
    def key(self) -> str:
        """Equal for equal work, in any workspace: the data counts by its hash, not by its path."""
        params = {k: v for k, v in self.params.items() if not k.startswith(f"{DATA_PARAMS}.")}
        return digest_of([self.name, params, self.metrics, self.tags])


def method_records(cell: Cell) -> Iterator[Record]:
    """A record holds only what its method was made from, so a later stage's change leaves it be."""
    results, receipt = cell.metrics(), read_receipt(cell)
    values = cell.params.model_dump(mode="json")
    modality = cell.schema().modality
    for method, figures in results["methods"].items():
        sources = _sources(method)
        nodes = [node for step in sources for node in lineage(cell, step.stage)]
        used = {key for node in nodes for key in node.params if key in values} | {"evaluate"}
        sections = {key: values[key] for key in sorted(used)}
        sections[DATA_PARAMS] = values["datasets"][cell.name]
        identity = {"dataset": cell.name, "seed": str(cell.seed), "method": method}
        outs = {PurePosixPath(out).name for node in nodes for out in node.outs}
        hashes = {f"md5.{name}": digest for name, digest in receipt.items() if name in outs}
        yield Record(
            cell.name,
            f"{method} seed {cell.seed}",
            identity | dict(_flat(sections, skip=next(iter({"tables", "images"} - {modality})))),
            {name: [(0, value)] for name, value in figures.items()}
            | _curve(cell, method)
            | _losses(cell, method, sources),
            identity | hashes | {"metric": results["metric"]} | context_tags(results),
            method == results["chosen"],
            partial(_ranking_figures, cell) if method == STAGE2.name else dict,
        )


def _ranking_figures(cell: Cell) -> dict[str, Figure]:
    figures = Paper([cell]).figures
    if cell.schema().image:
        from pipeline.report.images import image_figures  # slow to import, and tables need none

        for _, figure in image_figures(cell.folder, STAGE2.name):
            figures["patches"] = figure
    return figures


def poster_records(workspace: Workspace) -> Iterator[Record]:
    """One for each row of the poster's table, over all seeds."""
    for name, of_dataset in groupby(workspace.cells(), key=lambda cell: cell.name):
        cells = list(of_dataset)
        for method, row in poster_rows(cells).items():
            first = next(r for r in method_records(cells[0]) if r.tags["method"] == method)
            params = first.params | {"seed": [cell.seed for cell in cells]}
            series = {key: [(0, float(value))] for key, value in row.items()}
            tags = {"dataset": name, "table": "poster", "metric": first.tags["metric"]}
            yield Record(name, f"{method} over seeds", params, series, tags)


def baseline_records(cell: Cell) -> Iterator[Record]:
    """Of current practice and each existing score, with the saved policy's differences from it."""
    results = cell.metrics()
    found = {PRACTICE: results[PRACTICE]} if PRACTICE in results else {}
    found |= {f"compared {name}": one for name, one in results.get("compared", {}).items()}
    for method, figures in found.items():
        identity = {"dataset": cell.name, "seed": str(cell.seed), "method": method}
        yield Record(
            cell.name,
            f"{method} seed {cell.seed}",
            identity | {"policy": results["chosen"]},
            {name: [(0, float(value))] for name, value in _flat(figures, skip="rising")},
            identity | {"metric": results["metric"]} | context_tags(results),
        )


def context_tags(results: Mapping[str, Any]) -> dict[str, str]:
    """Of `metrics.json`: the class that is to be caught, and what to know beside any score."""
    return {key: str(results[key]) for key in ("positive", "caveat") if key in results}


def budgeted_records(workspace: Workspace) -> Iterator[Record]:
    """One for each experiment, panel and policy. A metric's step is the amount spent."""
    settings = workspace.params.budgeted
    for experiment in settings.experiments:
        file = results_file(workspace, experiment)
        tags = {"experiment": experiment, f"md5.{file.name}": file_digest(file)}
        used = settings.model_dump(include=SETTINGS_USED.get(experiment, _ON_A_TABLE))
        measure = "regret" if experiment == "coins" else "error"
        for panel, curves in read_curves(file).items():
            for policy, curve in curves.items():
                identity = {"experiment": experiment, "panel": panel, "policy": policy}
                series = {
                    name: [(int(row["spent"]), float(row[column])) for row in curve]
                    for name, column in ((measure, "mean"), ("standard_error", "standard_error"))
                }
                name = "/".join(dict.fromkeys(identity.values()))
                yield Record(RESERVED_NAME, name, identity | used, series, tags)


def _flat(sections: Mapping[str, Any], skip: str, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in sections.items():
        if key == skip or value is None:
            continue
        # Column names stay in values, where MLflow allows any text.
        if isinstance(value, Mapping) and key != "columns":
            yield from _flat(value, skip, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _curve(cell: Cell, method: str) -> Series:
    """A step is a point of the curve; without prices, that is the budget itself."""
    with (cell.folder / "curves.csv").open(encoding="utf-8", newline="") as file:
        points = [row for row in csv.DictReader(file) if row["method"] == method]
    return {
        f"curve/{column}": [(step, float(row[column])) for step, row in enumerate(points, 1)]
        for column in ("budget", "score", "spent")
    }


def _sources(method: str) -> list[Step]:
    """The stored steps that a method was made from."""
    spec = METHODS.get(method)
    if spec is None:  # ordering everything
        return [CLASSIFIER]
    if spec.stage != LAST_STAGE:
        return [spec]
    return [
        step for step in graph.inputs_of(LAST_STAGE) if not spec.needs or step.name in spec.needs
    ]


def _losses(cell: Cell, method: str, sources: list[Step]) -> Series:
    """Of its own training. A control shows those of the steps that no method's run shows."""
    spec, series = METHODS.get(method), Series()
    shown = [
        s for s in sources if s is spec or (s.name not in METHODS and (not spec or spec.control))
    ]
    for step in shown:
        for network, epochs in json.loads((cell.folder / history_file(step)).read_bytes()).items():
            if step.stage == RIVALS_STAGE and not network.startswith(method):
                continue
            if step.stage == STAGE2.stage and network.partition("/")[0] != method:
                continue
            for epoch, losses in enumerate(epochs, 1):
                for name, value in losses.items():
                    series.setdefault(f"history/{network}/{name}", []).append((epoch, value))
    return series


def connected(workspace: Workspace) -> AbstractContextManager[MlflowClient]:
    safe = f"The results and the report are safe in {workspace.data}; the next run logs them."
    return open_store(workspace, "could not log to MLflow", safe)


def sync(client: MlflowClient, workspace: Workspace, record: Record) -> str:
    """The id of the record's run, which is logged unless it is there."""
    experiment = _experiment(client, workspace, record.experiment)
    found = client.search_runs([experiment], f"tags.`{KEY_TAG}` = '{record.key}'")
    finished = [run.info.run_id for run in found if run.info.status == "FINISHED"]
    for run in found:
        if run.info.run_id not in finished:
            client.delete_run(run.info.run_id)  # a crash left it half logged
    run_id = finished[0] if finished else _log(client, experiment, record)
    if record.chosen is not None:
        client.set_tag(run_id, "chosen", str(record.chosen).lower())
    return run_id


def _experiment(client: MlflowClient, workspace: Workspace, name: str) -> str:
    if (experiment := client.get_experiment_by_name(name)) is None:
        file = database_file(workspace)
        location = (file.with_name(ARTIFACTS) / name).as_uri() if file else None
        try:
            return client.create_experiment(name, location)
        except MlflowException:
            if (experiment := client.get_experiment_by_name(name)) is None:
                raise  # else another worker was quicker
    if experiment.lifecycle_stage == "deleted":
        client.restore_experiment(experiment.experiment_id)
    return experiment.experiment_id


def _run_name(client: MlflowClient, experiment: str, record: Record) -> str:
    """A later run of one name says how its settings differ from the first's."""
    alike = f"tags.`{NAME_TAG}` = '{digest_of(record.name)}'"
    earlier = client.search_runs([experiment], alike, order_by=["attributes.start_time ASC"])
    if not earlier:
        return record.name
    first = earlier[0].data.params
    changes = [f"{k}={v}"[:60] for k, v in record.params.items() if first.get(k) != str(v)]
    name = ", ".join([record.name, *changes[:CHANGES_IN_NAME]])
    is_taken = name in {run.info.run_name for run in earlier}
    return f"{name} ({len(earlier) + 1})" if is_taken else name


def _log(client: MlflowClient, experiment: str, record: Record) -> str:
    tags = {KEY_TAG: record.key, NAME_TAG: digest_of(record.name)}
    if colour := COLOURS.get(record.tags.get("method", "")):
        tags["mlflow.runColor"] = colour  # else each run gets a random one
    if caveat := record.tags.get("caveat"):
        tags["mlflow.note.content"] = caveat  # the description, at the top of the run's page
    run = client.create_run(experiment, run_name=_run_name(client, experiment, record), tags=tags)
    now = int(time.time() * 1000)
    client.log_batch(
        run.info.run_id,
        [
            Metric(name, value, now, step)
            for name, points in record.metrics.items()
            for step, value in points
        ],
        [Param(key, str(value)) for key, value in record.params.items()],
        [RunTag(key, value) for key, value in record.tags.items()],
        synchronous=True,
    )
    with report_style():
        for name, figure in record.figures().items():
            client.log_figure(run.info.run_id, figure, f"rankings/{name}.png")
    client.set_terminated(run.info.run_id)
    return run.info.run_id
