import shutil
from pathlib import Path

import polars as pl
import pytest

from afa.choosing.settings import EvaluateSettings
from afa.graph import METHODS, run_steps
from afa.models.training import Run
from afa.policy import Policy
from afa.steps.select import choose
from tests import toy
from tests.evaluation.handmade import evaluator_of
from tests.pipeline.serving.helpers import Evaluated, raw_rows
from tests.toy import settings


@pytest.fixture(scope="session")
def released(tmp_path_factory):
    """The samples of format 1: policies of every method that open in any process."""
    folder = tmp_path_factory.mktemp("released") / "50%20off"  # which MLflow takes for a space
    samples = Path(__file__).parents[2] / "interface/format1.tar.xz"
    shutil.unpack_archive(samples, folder, filter="data")
    return folder


@pytest.fixture(scope="session")
def evaluated(tmp_path_factory):
    """Really trained policies, saved, with the traces of their evaluation."""
    folder, dataset = tmp_path_factory.mktemp("evaluated"), toy.clinic(200)
    results = run_steps(dataset, settings(toy.TINY), Run())
    choice = choose(dataset, results, EvaluateSettings(draws=100), 0)
    methods = {name: m for name, m in choice.candidates.items() if not METHODS[name].control}
    evaluator = evaluator_of(choice, results["classifier"])
    evaluator.evaluate(folder / "traces.parquet")
    for name, method in methods.items():
        Policy(method, name).save(folder / name)
    traces = pl.read_parquet(folder / "traces.parquet")
    return Evaluated(folder, list(methods), raw_rows(dataset), traces, dataset.test.ids.tolist())
