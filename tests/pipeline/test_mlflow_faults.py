"""Only what may pass is worth a retry. The rest is bad input, or the disk's."""

import http.server
import json
import os
import shutil
import socket
import sqlite3
import threading
from types import SimpleNamespace
from unittest import mock

import mlflow
import pytest
from sqlalchemy.exc import OperationalError

from pipeline.cli import main
from pipeline.system.failures import Exit, exit_code
from pipeline.tracking.runs import Record, connected, sync
from pipeline.tracking.store import database_file
from tests.pipeline.serving.helpers import files_limited_to

RECORD = Record("ward", "run", {}, {"score": [(step, 0.5) for step in range(900)]}, {})


@pytest.fixture
def log(tmp_path, capsys):
    """Syncs one record to a store, and gives the exit code and the message."""
    workspace = SimpleNamespace(root=tmp_path, data=tmp_path / "data")

    def attempt(uri=""):
        def action():
            with connected(workspace) as client:
                sync(client, workspace, RECORD)

        os.environ["MLFLOW_TRACKING_URI"] = uri
        return exit_code(action), capsys.readouterr().err

    with mock.patch.dict(os.environ, MLFLOW_HTTP_REQUEST_MAX_RETRIES="0", no_proxy="127.0.0.1"):
        yield attempt
        mlflow.set_tracking_uri(None)


class Answering(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        status, body = self.server.answer
        self.send_response(status)
        self.end_headers()
        self.wfile.write((body if isinstance(body, str) else json.dumps(body)).encode())

    def log_message(self, *_):
        pass


@pytest.mark.parametrize(
    ("status", "body", "code"),
    [
        (401, "Log in", Exit.BAD_INPUT),
        (403, "<html>Forbidden", Exit.BAD_INPUT),
        (403, {"error_code": "PERMISSION_DENIED", "message": "no"}, Exit.BAD_INPUT),
        (403, {"detail": "a gateway's own words"}, Exit.BAD_INPUT),
        (405, "Not this way", Exit.BAD_INPUT),
        (200, "<html>Another site", Exit.BAD_INPUT),
        (429, "Slow down", Exit.TEMPORARY),
        (503, {"error_code": "TEMPORARILY_UNAVAILABLE", "message": "later"}, Exit.TEMPORARY),
        (502, "<html>Bad gateway", Exit.TEMPORARY),
    ],
)
def test_a_server_s_answer_says_whether_to_retry(log, status, body, code):
    with http.server.HTTPServer(("127.0.0.1", 0), Answering) as server:
        server.answer = status, body
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            found, message = log(f"http://127.0.0.1:{server.server_port}")
        finally:
            server.shutdown()
    assert found == code and "afa: could not log to MLflow" in message


@pytest.fixture
def closed_port():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield reserved.getsockname()[1]


def test_a_server_that_is_down_is_worth_a_retry_and_its_password_is_not_shown(log, closed_port):
    code, message = log(f"http://me:secret@127.0.0.1:{closed_port}")
    assert code == Exit.TEMPORARY and "secret" not in message


@pytest.mark.parametrize(
    ("uri", "words"),
    [
        ("file://{folder}/mlruns", "MLFLOW_TRACKING_URI"),
        ("htp://127.0.0.1:{port}", "MLFLOW_TRACKING_URI"),
        ("postgresql+nothing://127.0.0.1:{port}/db", "nothing"),
        ("postgresql+pg8000://127.0.0.1:{port}/db", "package pg8000; install it"),
    ],
)
def test_a_store_that_cannot_work_is_bad_input(log, tmp_path, capsys, closed_port, uri, words):
    code, message = log(uri := uri.format(folder=tmp_path, port=closed_port))
    assert code == Exit.BAD_INPUT and words in message and len(message.splitlines()) == 1

    (tmp_path / "params.yaml").touch()
    os.environ["MLFLOW_TRACKING_URI"] = uri
    with mock.patch("pipeline.tracking.server.require_free"):
        assert main(["ui", str(tmp_path), "--no-browser"]) == Exit.BAD_INPUT
    assert words in capsys.readouterr().err


@pytest.mark.parametrize(
    ("words", "code"),
    [("password authentication failed", Exit.BAD_INPUT), ("Connection refused", Exit.TEMPORARY)],
)
def test_a_database_that_says_no_is_told_from_one_that_is_down(log, words, code):
    refusal = OperationalError(None, None, Exception(words))
    with mock.patch("pipeline.tracking.connection.create_engine", side_effect=refusal):
        assert log("postgresql:///db")[0] == code


def test_a_full_disk_leaves_the_store_whole_and_is_named(log, tmp_path, finished):
    database = shutil.copy(finished.root / "mlflow.db", tmp_path / "mlflow.db")
    with files_limited_to(database.stat().st_size):
        code, message = log()
    assert code == Exit.DISK and message.startswith(f"afa: {database}: ")
    assert len(message.splitlines()) == 1

    assert log() == (0, "")
    count = "SELECT count(*) FROM runs WHERE name = 'run' AND lifecycle_stage = 'active'"
    assert sqlite3.connect(database).execute(count).fetchone() == (1,)


def test_a_damaged_database_is_named(log, tmp_path):
    (tmp_path / "mlflow.db").write_text("not a database" * 100)
    assert log() == (Exit.DISK, f"afa: {tmp_path / 'mlflow.db'}: file is not a database\n")


def test_a_temporary_experiment_logs_to_its_workspace_and_not_to_its_copy(tmp_path, monkeypatch):
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    copy = SimpleNamespace(root=tmp_path / ".dvc/tmp/exps/standalone/tmp1")
    assert database_file(copy) == tmp_path / "mlflow.db"
