import subprocess
import sys

import pytest

from pipeline import template
from pipeline.cli import COMMANDS, main
from pipeline.workspace.params import load_params
from tests.pipeline.sandbox import write_inputs


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "pipeline.cli", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)

    assert all(name in result.stdout for name in COMMANDS)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "argparse" in imported
    assert not imported & {"numpy", "pydantic", "torch", "dvc", "mlflow", "prefect"}


def test_a_flag_cannot_be_abbreviated(tmp_path, capsys):
    with pytest.raises(SystemExit):
        main(["init", str(tmp_path), "--dataset", "digits", "--bud", "3"])
    assert "unrecognized arguments: --bud" in capsys.readouterr().err


def test_presets(tmp_path):
    assert main(["init", str(tmp_path), "--dataset", "heart", "--dataset", "digits"]) == 0
    assert list(load_params(tmp_path / "params.yaml").datasets) == ["heart", "digits"]


def test_own_data_is_named_after_its_file_and_its_columns_are_shown(tmp_path, capsys):
    options = write_inputs(tmp_path / "inputs")

    assert main(["init", str(tmp_path / "study"), *options, "--budget", "5"]) == 0

    assert "'c': numeric" in capsys.readouterr().out
    spec = load_params(tmp_path / "study/params.yaml").datasets["ward_7"]
    assert (spec.data, spec.budget) == (str(tmp_path / "inputs/ward 7.csv"), 5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--label", "sick"], "sick"),
        (["--name", "a b"], "cannot name a data set"),
        (["--budget", "-1"], "budget"),
        (["--prices", "absent.csv"], "absent.csv"),
    ],
)
def test_bad_input_makes_no_workspace(tmp_path, capsys, options, message):
    assert main(["init", str(tmp_path / "study"), *write_inputs(tmp_path), *options]) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "study").exists()


def test_a_workspace_is_never_overwritten(tmp_path, capsys):
    (tmp_path / "params.yaml").write_text("mine")
    assert main(["init", str(tmp_path), "--dataset", "digits"]) == 2
    assert "already has" in capsys.readouterr().err
    assert (tmp_path / "params.yaml").read_text() == "mine"


def test_run_needs_a_workspace(tmp_path, capsys):
    assert main(["run", "-S", "seeds=[1]", str(tmp_path)]) == 2
    assert f"{tmp_path} has no params.yaml" in capsys.readouterr().err


def test_dvc_follows_a_later_git_init(tmp_path):
    from dvc.repo import Repo

    main(["init", str(tmp_path / "study"), "--dataset", "digits"])
    assert Repo(str(tmp_path / "study")).config["core"]["no_scm"]

    subprocess.run(["git", "init", "--quiet", tmp_path], check=True)
    template.update_scaffolding(tmp_path / "study")
    assert Repo(str(tmp_path / "study")).scm.root_dir == str(tmp_path)
