"""What a later release of afa or MLflow does to a workspace that an earlier one made."""

import sqlite3
from contextlib import closing

import mlflow
import polars as pl
import pytest
from alembic.command import downgrade
from dvc.repo import Repo
from mlflow.exceptions import MlflowException
from mlflow.store.db.utils import _get_alembic_config, _verify_schema
from polars.testing import assert_frame_equal
from sqlalchemy import create_engine

import afa
from afa.batch import predict
from pipeline.cli import main
from pipeline.stage import run_stage
from pipeline.system.failures import TemporaryError
from pipeline.tracking.store import local_store, sqlite_uri, tracking_uri
from pipeline.workspace import scaffolding
from pipeline.workspace.workspace import Workspace
from tests.interface.test_formats import unpack
from tests.pipeline.sandbox import Sandbox

OWN_STAGE = """
  publish:
    matrix: *cells
    cmd: cp -r data/${item.dataset}/seed-${item.seed}/policy /srv
    deps:
      - data/${item.dataset}/seed-${item.seed}/policy
"""


@pytest.fixture
def old(tmp_path, monkeypatch):
    """From a release that had a stage `polish`, and no stage or section `refine`."""
    monkeypatch.setenv("DVC_SITE_CACHE_DIR", str(tmp_path / "dvc"))
    root, graph = tmp_path / "study", scaffolding.render_graph()
    with monkeypatch.context() as earlier:
        earlier.setattr(scaffolding, "render_graph", lambda: graph.replace("refine", "polish"))
        main(["init", str(root), "--dataset", "digits"])
    (root / "params.yaml").write_text((root / "params.yaml").read_text().replace("refine:\n", ""))
    return root


def append(path, text):
    path.write_text(path.read_text() + text)


def stages(root):
    with Repo(str(root)) as repo:
        return {stage.name.partition("@")[0] for stage in repo.index.stages}


def test_a_whole_workspace_of_release_0_2_runs_on(wheel, tmp_path):
    """It was run to its end in another folder, and comes without `data/` and DVC's cache."""
    study = Sandbox(unpack("workspace1", tmp_path / "old study"), wheel)
    cases = pl.read_csv(study.root / "ward 7.csv").drop("ill")[:12]
    expected = pl.read_ndjson(study.root / "predictions.ndjson")
    settings = (study.root / "params.yaml").read_text()

    def assert_answers_as_it_did(found):
        assert_frame_equal(found, expected, check_dtypes=False, abs_tol=1e-5, rel_tol=0)

    assert_answers_as_it_did(predict(afa.load(study.root / "policies/ward_7/seed-0"), cases))

    assert study.run("afa", "run").ran[-4:] == ["select", "evaluate", "report", "track"]
    # DVC needs the new sections to be there; empty, they have their defaults.
    assert (study.root / "params.yaml").read_text() == settings + "effort:\nstudent:\n"
    # The old champion was opened to be compared, with the rows that its run had logged.
    assert "validation rows" in study.mlflow().get_model_version("ward_7", 2).tags["verdict"]
    mlflow.set_tracking_uri(sqlite_uri(study.root / "mlflow.db"))
    try:
        found = mlflow.pyfunc.load_model("models:/ward_7/1").predict(cases)
    finally:
        mlflow.set_tracking_uri(None)
    assert_answers_as_it_did(pl.from_pandas(found))


def test_plain_dvc_stops_once_to_take_up_a_new_stage_and_its_settings(old):
    with pytest.raises(TemporaryError, match="run again"):
        run_stage(old, "prepare")
    run_stage(old, "prepare")

    assert stages(old) & {"refine", "polish"} == {"refine"}
    assert "\nrefine:" in (old / "params.yaml").read_text()
    assert (old / "data/.inputs/refine.json").exists()
    assert not list(old.glob("dvc.yaml.*"))


def test_the_users_own_stage_and_launcher_are_kept(old):
    append(old / "dvc.yaml", OWN_STAGE)
    append(old / "stage.sh", "# mine\n")
    edited = (old / "dvc.yaml").read_text()

    scaffolding.update_scaffolding(old)
    updated = (old / "dvc.yaml").read_text()
    scaffolding.update_scaffolding(old)

    assert stages(old) & {"refine", "polish", "publish"} == {"refine", "publish"}
    assert [copy.read_text() for copy in old.glob("dvc.yaml.*")] == [edited]
    assert (old / "dvc.yaml").read_text() == updated
    assert (old / "stage.sh").read_text().endswith("# mine\n")


def test_a_graph_without_the_mark_is_the_users(old):
    mark, _, rest = (old / "dvc.yaml").read_text().partition("\n")
    assert mark.startswith("# afa may update this file, unless you delete this line: ")
    (old / "dvc.yaml").write_text(rest)

    scaffolding.update_scaffolding(old)

    assert (old / "dvc.yaml").read_text() == rest


def test_the_launcher_follows_afa_to_another_environment(old, monkeypatch):
    monkeypatch.setattr("sys.executable", "/new place/python")
    scaffolding.update_scaffolding(old)
    assert "installed='/new place/python'" in (old / "stage.sh").read_text()


def test_the_database_of_an_earlier_mlflow_is_migrated(copy, finished, monkeypatch):
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    workspace = Workspace(copy.root)
    uri = tracking_uri(workspace)
    downgrade(_get_alembic_config(uri), "-1")
    with closing(sqlite3.connect(copy.root / "mlflow.db")) as connection:
        connection.execute("PRAGMA user_version = 3000000")
    with pytest.raises(MlflowException, match="out-of-date"):
        _verify_schema(create_engine(uri))

    with local_store(workspace):
        assert len(copy.runs()) == len(finished.runs())
