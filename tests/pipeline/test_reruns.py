"""What runs again after a change, and what does not."""

import json

from pipeline.workspace.params import update_params
from tests.pipeline.sandbox import CELL, Sandbox

IDENTITY = {
    f"GIT_{role}_{field}": value
    for role in ("AUTHOR", "COMMITTER")
    for field, value in (("NAME", "afa"), ("EMAIL", "afa@example.invalid"))
}


def append(path, text):
    path.write_text(path.read_text() + text)


def stale(sandbox):
    sandbox.run("dvc", "repro", "prepare")
    status = json.loads(sandbox.run("dvc", "status", "--json").output)
    return {stage.partition("@")[0] for stage in status} - {"prepare", "track"}


def test_an_upgrade_reruns_only_the_stages_that_import_the_changed_code(upgradable):
    append(upgradable.site / "afa/steps/rank.py", "# changed\n")
    append(upgradable.site / "pipeline/serving/web.py", "# changed\n")

    # The rankings come out the same, so nothing follows.
    assert upgradable.run("dvc", "repro", "report").ran == ["rank"]


def test_a_new_default_reruns_its_own_stage(upgradable):
    file = upgradable.site / "afa/steps/settings.py"
    before, after = file.read_text().split("class Stage2Settings")
    after = after.replace("default=0", "default=50", 1)  # the window
    file.write_text(f"{before}class Stage2Settings{after}")

    assert stale(upgradable) == {"stage2"}


def test_editing_a_users_file_or_a_setting_reruns_what_depends_on_it(copy):
    assert stale(copy) == set()
    append(copy.root / "prices.csv", "\n")
    assert copy.run("dvc", "repro", "report").ran == ["ingest"]  # which reads the same prices

    update_params(copy.root / "params.yaml", ["evaluate.draws=101"])
    assert stale(copy) == {"evaluate"}
    update_params(copy.root / "params.yaml", ["evaluate.tolerance=0.02"])
    assert stale(copy) == {"select", "evaluate"}

    for name in ("ward 7.csv", "penalties.csv"):
        before = (copy.root / "data/.inputs/datasets/ward_7.json").read_text()
        append(copy.root / name, "\n")
        copy.run("sh", "stage.sh", "prepare")
        assert (copy.root / "data/.inputs/datasets/ward_7.json").read_text() != before


def test_plain_dvc_validates_first_and_fills_in_a_missing_section(copy):
    params = copy.root / "params.yaml"
    text = params.read_text().replace("\nsequences:\n", "\n")
    params.write_text(text.replace("\nstage1:", "\nsequences: {openning: 2}\nstage1:"))
    refused = copy.attempt("dvc", "repro")
    assert refused.code and refused.ran == [] and "Traceback" not in refused.output
    assert "sequences.openning" in refused.output and "opening" in refused.output

    params.write_text(text)
    assert copy.run("dvc", "repro", "report").ran == []


def test_an_experiment_on_stage_2_and_sharing_it(copy, tmp_path):
    """One test, as each step needs the last: experiment, MLflow, push, and a clone's pull."""
    before = {run.info.run_id: run.data.tags["method"] for run in copy.runs()}
    copy.run("git", "init")
    copy.run("dvc", "config", "--local", "--unset", "core.no_scm")
    copy.run("dvc", "remote", "add", "--default", "shared", str(tmp_path / "remote"))
    copy.run("git", "add", ".")
    copy.run("git", "commit", "-m", "Start", **IDENTITY)

    change = "stage2.tables.learning_rate=0.05"
    experiment = copy.run("dvc", "exp", "run", "-S", change, "--name", "faster", **IDENTITY)
    assert experiment.ran == ["stage2", "student", "select", "evaluate", "report", "track"]
    table = copy.run("dvc", "exp", "show", "--csv").output
    assert "faster" in table and "stage2.tables.learning_rate" in table and "mean_score" in table

    added = [run for run in copy.runs() if run.info.run_id not in before]
    rates = {r.data.tags["method"]: r.data.params.get("stage2.tables.learning_rate") for r in added}
    # The others are logged again only if the stopped list, which they are set against, has moved.
    changed = {method: rate for method, rate in rates.items() if rate}
    assert changed == dict.fromkeys(["stage2", "student", "stopped_list", "flowchart"], "0.05")

    copy.run("git", "commit", "-am", "Learn faster", **IDENTITY)
    copy.run("dvc", "push")
    copy.run("git", "clone", ".", str(tmp_path / "a clone"))
    clone = Sandbox(tmp_path / "a clone", copy.site)
    clone.run("dvc", "pull")
    assert clone.run("dvc", "repro", "report").ran == []
    for file in (f"{CELL}/metrics.json", "policies/ward_7/seed-0/arrays.safetensors"):
        assert (clone.root / file).read_bytes() == (copy.root / file).read_bytes()
