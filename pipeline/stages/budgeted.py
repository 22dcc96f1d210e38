"""Run one experiment on learning under a budget."""

from dataclasses import asdict

import pyarrow as pa
import pyarrow.parquet as pq

from afa.budgeted.experiments import coin_experiment, synthetic_experiment, table_experiment
from afa.reading.spec import DatasetSpec
from pipeline.stages.ingest import load_or_download
from pipeline.workspace.workspace import Workspace


def run(workspace: Workspace, experiment: str) -> None:
    settings = workspace.params.budgeted
    if experiment == "coins":
        points = coin_experiment(settings)
    elif experiment == "synthetic":
        points = synthetic_experiment(settings)
    else:
        dataset, _ = load_or_download(DatasetSpec(preset=experiment), settings.seed, workspace.root)
        case_budget = settings.case_budget if experiment == "heart" else None
        points = table_experiment(experiment, dataset, settings, case_budget)
    table = pa.Table.from_pylist([asdict(point) for point in points])
    pq.write_table(table, workspace.output(f"budgeted/{experiment}.parquet"))
