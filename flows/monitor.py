"""The flow that watches a policy in use: a file for each period, and a series in MLflow.

Messages about a table can quote a cell, so they go to a file that is as private as the table.
"""

import json
import re
import tempfile
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from traceback import format_exc
from typing import Annotated, Any

from prefect import flow, get_run_logger
from prefect.states import Completed, Failed, State
from pydantic import Field

from afa.core.errors import InputError
from afa.policy import Policy, id_of, method_of
from afa.reading.cells.spelling import listing, quote
from afa.running.monitoring import Period, alarms, review
from afa.saved import load
from flows.runner.run_workspace import current_home
from flows.runner.stages import publish_results, retrying_task, without_tracebacks
from pipeline.system.outputs import in_turn, keep_private, remove, write_whole
from pipeline.workspace.workspace import Workspace, digest_of, path_digest

SHOWN = ["cases", "outcomes", "mean_spend", "flagged", "sensitivity", "observed_to_expected"]
SHOWN += ["bias", "coverage"]  # of a number
SERIES_TAG = "afa.series"


@flow
@without_tracebacks
def monitor(
    folder: str = "periods",
    dataset: str = "",
    policy: str = "",
    since: str = "",
    periods_per_year: Annotated[int, Field(ge=1, le=366)] = 12,
    results: str = "",
    label: str = "",
    by: tuple[str, ...] = (),
    allow: tuple[str, ...] = (),
    encoding: str = "",
    trust: tuple[str, ...] = (),
) -> State[Any]:
    """Evaluate each new period's cases, and fail while any period has an alarm.

    Args:
        folder: With a table for each period, named in their order, as in 2027-01.csv.
        dataset: Whose champion is watched. Empty if params.yaml has only one.
        policy: A policy's folder, to watch in place of the champion.
        since: The first period that counts. Set it once an alarm has been dealt with.
        periods_per_year: Over so many, the chance of a false alarm is at most 5%.
        results: For a policy of records: a folder with each period's results, named alike.
        label: The outcome's column, if it is not named as in training.
        by: Columns for the subgroups in each period's report.
        allow: Columns that are known to have moved.
        encoding: Of text files that are not Western, such as cp1251.
        trust: The types of your own model or method that the policy holds.
    """
    home = current_home()
    dataset = _dataset(home, dataset)
    tables = _periods(home.root / Path(folder).expanduser(), since)
    records = _periods(home.root / Path(results).expanduser()) if results else {}
    watched, version = _watched(home, dataset, policy, trust)
    reading = {"label": label or None, "by": by, "allow": allow, "encoding": encoding or None}
    series = digest_of([id_of(watched), str((home.root / folder).resolve())])[:10]
    root = home.state / "monitor" / f"{dataset}-{series}"
    root.mkdir(parents=True, exist_ok=True)
    keep_private([*tables.values(), *records.values()])
    with in_turn(root / ".lock", lambda: get_run_logger().info("Waiting for another run")):
        periods = {}
        for name, table in tables.items():
            files = {"source": table, "results": records.get(name)}
            named = evaluate.with_options(task_run_name=name)
            state = named(
                home, watched, root / name, files, reading, periods_per_year, return_state=True
            )
            periods[name] = (
                _stored(root / name)[1] if state.is_completed() else Period(faults=[state.message])
            )
        found = dict(zip(periods, alarms([*periods.values()], periods_per_year), strict=True))
        tags = {SERIES_TAG: series, "policy": id_of(watched), "version": version}
        logged = track(home, dataset, periods, found, tags, return_state=True)
    failed = {name: " ".join(own) for name, own in found.items() if own}
    failed |= {"MLflow": logged.message} if logged.is_failed() else {}
    keys = [key for key in SHOWN if any(key in one.figures for one in periods.values())]
    rows = [
        [name, "alarm" if found[name] else "none", *(_cell(one.figures.get(key)) for key in keys)]
        for name, one in periods.items()
    ]
    columns = ["Period", "Alarm", *(key.replace("_", " ").capitalize() for key in keys)]
    return publish_results("monitor", columns, rows, {"Each period's report": root}, failed)


def _cell(figure: float | None) -> str:
    return "" if figure is None else f"{round(figure, 3):,.15g}"


def _dataset(home: Workspace, name: str) -> str:
    names = list(home.params.datasets)
    if not name and len(names) > 1:
        raise InputError(f"dataset: choose one of {listing(names)}")
    if not re.fullmatch(r"[\w-]+", name := name or names[0]):
        raise InputError(f"dataset: there is no {quote(name)}; params.yaml has {listing(names)}")
    return name


def _periods(folder: Path, since: str = "") -> dict[str, Path]:
    """By name, with 2027-9 before 2027-10. Hidden files and spreadsheets' locks are passed over."""

    def order(name: str) -> list[str]:
        return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", name)]

    found: dict[str, Path] = {}
    for path in folder.glob("[!.~]*"):
        if found.setdefault(name := re.sub(r"(\.[A-Za-z]\w*)+$", "", path.name), path) != path:
            raise InputError(f"{folder} has two tables for {name}; remove one")
    if not found:
        raise InputError(f"{folder} holds no table; put one there for each period, as 2027-01.csv")
    if since and since not in found:
        raise InputError(f"since: there is no period {quote(since)} in {folder}")
    return {name: found[name] for name in sorted(found, key=order) if order(name) >= order(since)}


def _watched(
    home: Workspace, dataset: str, folder: str, trust: Sequence[str]
) -> tuple[Policy, str]:
    """With its version in MLflow, if it is the champion."""
    import mlflow  # slow to import

    from pipeline.tracking.connection import open_store
    from pipeline.tracking.versions import CHAMPION

    if folder:
        policy, version = load(home.root / Path(folder).expanduser(), trusted=trust), ""
    else:
        failed = f"could not get the champion of {dataset} (train one, or name a policy)"
        with open_store(home, failed) as client, tempfile.TemporaryDirectory() as scratch:
            champion = client.get_model_version_by_alias(dataset, CHAMPION)
            model = mlflow.artifacts.download_artifacts(champion.source, dst_path=scratch)
            policy, version = load(Path(model, "artifacts/policy"), trusted=trust), champion.version
    if method_of(policy).profile is None:
        raise InputError(
            "this policy has no profile of a table to compare periods with. If it is for tables, "
            "`afa recalibrate` gives it one"
        )
    return policy, str(version)


def _stored(folder: Path) -> tuple[str, Period]:
    """What a period was evaluated from, and what came of it."""
    file = folder / "period.json"
    stored = json.loads(file.read_bytes()) if file.exists() else {"key": ""}
    return stored.pop("key"), Period(**stored)


@retrying_task
def evaluate(
    home: Workspace,
    policy: Policy,
    out: Path,
    files: dict[str, Any],
    reading: dict[str, Any],
    per_year: int,
) -> State[Any]:
    from pipeline.report.validation import write_evaluation

    digests = [path_digest(path, home.root) for path in files.values() if path]
    if _stored(out)[0] == (key := digest_of([digests, reading, per_year])):
        return Completed(name="Cached")
    remove(out)
    method = method_of(policy)
    try:
        found, period = review(method, policy.name, per_year=per_year, **files, **reading)
    except Exception as error:  # whatever it says must not reach Prefect or MLflow
        text = f"{error}\n" if isinstance(error, InputError) else format_exc()
        write_whole(out / "error.txt", text)
        names = [*(column.heading for column in method.schema.columns), method.schema.label]
        named = {at: name for name in names if (at := str(error).find(quote(name))) >= 0}
        where = f", at the column {quote(named[min(named)])}" if named else ""
        return Failed(message=f"It cannot be read as in training{where}: see {out / 'error.txt'}.")
    write_evaluation(found, files["source"].name, out / "report.html", out / "metrics.json")
    write_whole(out / "period.json", json.dumps({"key": key, **asdict(period)}))  # last
    return Completed()


@retrying_task
def track(
    home: Workspace,
    dataset: str,
    periods: dict[str, Period],
    found: dict[str, list[str]],
    tags: dict[str, str],
) -> None:
    """MLflow cannot correct a step, so a series that has changed replaces the earlier run."""
    from pipeline.tracking.connection import open_store
    from pipeline.tracking.runs import Record, Series, sync

    series, lines = Series(), []
    for step, (name, period) in enumerate(periods.items(), 1):
        lines.append(f"{step}. {name}: {' '.join(found[name]) or 'no alarm'}")
        for key, value in (period.figures | {"alarms": len(found[name])}).items():
            series.setdefault(f"period/{key}", []).append((step, value))
    alarmed, last = [name for name in found if found[name]], list(found)[-1]
    status = f"alarm in {listing(alarmed)}" if alarmed else f"no alarm up to {last}"
    tags = tags | {"monitor": status, "mlflow.note.content": "\n".join(lines)[:4000]}
    with open_store(home, "could not log to MLflow") as client:
        run = sync(client, home, Record(dataset, f"monitor up to {last}", {}, series, tags))
        experiment = client.get_run(run).info.experiment_id
        for old in client.search_runs([experiment], f"tags.`{SERIES_TAG}` = '{tags[SERIES_TAG]}'"):
            if old.info.run_id != run:
                client.delete_run(old.info.run_id)
        if tags["version"]:
            client.set_model_version_tag(dataset, tags["version"], "monitor", status)
