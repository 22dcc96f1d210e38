import shutil
from pathlib import Path

import polars as pl
import pytest

from afa.evaluation.choice import choose
from afa.evaluation.evaluator import Evaluator
from afa.evaluation.settings import EvaluateSettings
from afa.graph import METHODS, run_steps
from afa.models.training import Run
from afa.policy import Policy
from tests import toy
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
    methods = {name: m for name, m in choice.methods.items() if not METHODS[name].control}
    evaluator = Evaluator(choice, results["classifier"].backbone, lambda cases, trace: 0.0)
    evaluator.evaluate(folder / "traces.parquet")
    for name, method in methods.items():
        Policy(method, name).save(folder / name)
    traces = pl.read_parquet(folder / "traces.parquet")
    return Evaluated(folder, list(methods), raw_rows(dataset), traces, dataset.test.ids.tolist())
