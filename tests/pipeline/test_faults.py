"""After each fault, the next run ends as an undisturbed one does.

`Sandbox.attempt` also checks that no process is left behind.
"""

import http.server
import io
import re
import shutil
import signal
import threading
import zipfile

import pytest

from pipeline.system.failures import Exit
from tests.pipeline.sandbox import CELL, STAGES, file_size_limit, finish

# Every stage is killed at work. Those not listed, once they have begun to write their outputs.
MOMENTS = {
    "prepare": ".partial-prepare/.inputs/rank.json,1",
    "classifier": "resume.partial,2",  # in training, with one epoch saved and the next half saved
    "rank": ".partial-rank/rankings_history.json,2",  # one output has its name, and one has not
    "stage1": "resume.partial,2",
    "stage2": "resume.partial,2",
    "evaluate": ".partial-evaluate/curves.csv,1",
    "report": ".partial-report,2",  # written, and about to get its name
    "track": "training_rows.npy,1",  # the runs are logged, and the policy is not yet registered
}
KEPT_POLICY = "policies/ward_7/seed-0"


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def assert_as_undisturbed(sandbox, finished):
    assert sandbox.hashes() == finished.hashes()
    metrics = f"{CELL}/metrics.json"
    assert (sandbox.root / metrics).read_bytes() == (finished.root / metrics).read_bytes()
    assert contents(sandbox.root / KEPT_POLICY) == contents(finished.root / CELL / "policy")
    assert not list(sandbox.root.glob("data/**/.partial*"))


def damage(sandbox, output):
    """In the workspace and in DVC's cache, so that its stage has to run."""
    digest = sandbox.hashes()[output]
    cached = sandbox.root / ".dvc/cache/files/md5" / digest[:2] / digest[2:]
    for file in (sandbox.root / output, cached):
        file.unlink()
        file.write_text("damaged")
    cached.chmod(0o444)  # DVC does not check an object that is read-only


def test_a_run_from_nothing_that_is_killed_in_every_stage_gives_equal_hashes(copy, finished):
    for name in ("data", ".dvc/cache", ".afa", "mlartifacts"):
        shutil.rmtree(copy.root / name)
    for name in ("dvc.lock", "mlflow.db"):
        (copy.root / name).unlink()

    previous = None
    for stage in STAGES:
        moment = MOMENTS.get(stage, f".partial-{stage},1")
        killed = copy.attempt("afa", "run", FAULT=f"{stage},{moment},SIGKILL")
        assert killed.code == -signal.SIGKILL, killed.output
        assert killed.ran == [name for name in (previous, stage) if name not in (None, "prepare")]
        assert contents(copy.root / KEPT_POLICY) == contents(finished.root / CELL / "policy")
        if stage != "track":
            unfinished = [f"data/**/.partial-{stage}*/*", f".afa/resume/*/*/{stage}/*/*"]
            assert any(any(copy.root.glob(pattern)) for pattern in unfinished), stage
        if stage == "evaluate":
            assert not (copy.root / CELL / "metrics.json").exists()  # though it was written
        if previous == "stage2":
            assert "stage2:  50%" in killed.output and "stage2:   0%" not in killed.output
        previous = stage
    copy.run("afa", "run")

    assert_as_undisturbed(copy, finished)
    assert len(copy.runs()) == len(finished.runs())
    assert len(copy.mlflow().search_model_versions()) == 1
    assert not list(copy.root.glob(".afa/resume/**/*.pt"))


def test_a_stage_s_idle_threads_leave_the_cores_to_other_jobs(copy):
    shown = copy.run("sh", "stage.sh", "classifier", "ward_7", "0", OMP_DISPLAY_ENV="verbose")
    assert set(re.findall(r"GOMP_SPINCOUNT = '(\d+)'", shown.output)) == {"0"}


def test_a_damaged_cache_ctrl_c_a_killed_parent_a_full_disk_and_two_runs_at_once(copy, finished):
    damage(copy, "data/report.html")
    for action in ("SIGINT", "terminate-run", "kill-run", "kill-dvc"):
        stopped = copy.attempt("afa", "run", FAULT=f"report,stages,1,{action}")
        assert stopped.ran == ["report"] and "Traceback" not in stopped.output
        assert stopped.code == {"kill-run": -9, "kill-dvc": 1}.get(action, Exit.INTERRUPTED)

    report, dataset = copy.root / "data/report.html", copy.root / CELL / "dataset"
    before = contents(dataset)
    for path, *stage in [(report, "report"), (dataset, "ingest", "ward_7", "0")]:
        full = copy.attempt("sh", "stage.sh", *stage, preexec_fn=file_size_limit(2_000))
        assert full.code == Exit.DISK and "Traceback" not in full.output
        assert full.output.splitlines()[-1] == f"afa: {path}: File too large"
    assert not report.exists() and contents(dataset) == before
    lock = copy.root / "dvc.lock"  # DVC rewrites it in place, so a crash can cut it short
    lock.write_text(lock.read_text().partition("md5: ")[0] + "md")

    results = [finish(run) for run in [copy.start("afa", "run") for _ in range(2)]]
    assert [result.code for result in results] == [0, 0], results
    assert sorted(result.ran for result in results) == [[], ["report", "track"]]
    assert any("Waiting for another run" in result.output for result in results)
    assert_as_undisturbed(copy, finished)
    assert len(copy.runs()) == len(finished.runs())


class Unreliable(http.server.BaseHTTPRequestHandler):
    """Drops the connection halfway through its answer, until the server is `mended`."""

    def do_GET(self):
        parties = ["democrat"] * 267 + ["republican"] * 168
        # No two alike, as copies of a row count once.
        votes = (f"{number:016b}".replace("0", ",n").replace("1", ",y") for number in range(435))
        rows = [party + row for party, row in zip(parties, votes, strict=True)]
        with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
            archive.writestr("house-votes-84.data", "\n".join(rows))
        body = buffer.getvalue()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body if self.server.mended else body[: len(body) // 2])

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with http.server.HTTPServer(("127.0.0.1", 0), Unreliable) as server:
        server.mended, server.address = False, f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.shutdown()


def test_a_truncated_download_is_worth_a_retry_and_bad_input_is_not(copy, server, monkeypatch):
    monkeypatch.setenv("UCI_ADDRESS", f"{server.address}/")

    failed = copy.attempt("afa", "run", "-S", "datasets={votes: {preset: votes}}")
    assert failed.code == Exit.TEMPORARY and server.address in failed.output
    assert (
        "Traceback" not in failed.output and not (copy.root / "data/votes/seed-0/dataset").exists()
    )

    server.mended = True
    assert copy.run("dvc", "repro", "ingest").ran == ["ingest"]

    refused = copy.attempt("afa", "run", "-S", "datasets.votes.ignore=[nonsense]")
    assert refused.code == Exit.BAD_INPUT and "nonsense" in refused.output


def test_damaged_artifacts_and_an_unreachable_mlflow(copy, finished, server):
    (copy.root / CELL / "policy/arrays.safetensors").write_bytes(b"damaged")
    (copy.root / CELL / "rankings.parquet").write_bytes(b"")
    shutil.rmtree(copy.root / CELL / "stage1")

    failed = copy.attempt(
        "afa", "run", MLFLOW_TRACKING_URI=server.address, MLFLOW_HTTP_REQUEST_MAX_RETRIES="0"
    )
    assert failed.code == Exit.TEMPORARY and failed.ran == ["track"]
    assert "could not log to MLflow" in failed.output and "Traceback" not in failed.output

    assert copy.run("afa", "run").ran == ["track"]
    assert_as_undisturbed(copy, finished)
    assert contents(copy.root / CELL / "policy") == contents(finished.root / CELL / "policy")
