import gzip
import os
import resource
import subprocess
import sys
import time
from argparse import Namespace
from concurrent.futures import ThreadPoolExecutor

import polars as pl
import pytest

from pipeline.cli import COMMANDS, main
from pipeline.commands.init import run
from pipeline.system.failures import exit_code
from pipeline.workspace import creation, scaffolding
from pipeline.workspace.params import load_params
from tests.pipeline.sandbox import write_inputs
from tests.reading.tables.samples import clinic, write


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


def init(*words, **options):
    command = [sys.executable, "-m", "pipeline.cli", "init", *map(str, words)]
    return subprocess.run(command, capture_output=True, encoding="utf-8", **options)


def test_of_two_at_once_one_wins_and_the_other_is_told(tmp_path, monkeypatch, capsys):
    def slowly(root):
        time.sleep(0.5)
        scaffolding.update_scaffolding(root)

    monkeypatch.setattr(creation, "update_scaffolding", slowly)
    presets = ["heart", "digits"]
    arguments = [Namespace(directory=tmp_path, data=None, dataset=[name]) for name in presets]
    with ThreadPoolExecutor() as pool:
        codes = list(pool.map(lambda given: exit_code(lambda: run(given)), arguments))

    assert sorted(codes) == [0, 2]
    assert "already has a params.yaml" in capsys.readouterr().err
    assert list(load_params(tmp_path / "params.yaml").datasets) == [presets[codes.index(0)]]


@pytest.mark.parametrize("existing", [False, True])
def test_a_disk_that_fills_leaves_the_folder_as_it_was(tmp_path, existing):
    def fill_after_small_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))

    root = tmp_path / "new" / "study"
    if existing:
        root.mkdir(parents=True)
        (root / ".gitignore").write_text("mine\n")
    before = {path: path.is_file() and path.read_text() for path in tmp_path.rglob("*")}

    result = init(root, "--dataset", "heart", preexec_fn=fill_after_small_files)

    assert result.returncode == 74
    assert len(result.stderr.splitlines()) == 1
    assert str(root) in result.stderr
    assert {path: path.is_file() and path.read_text() for path in tmp_path.rglob("*")} == before
    assert main(["init", str(root), "--dataset", "heart"]) == 0


def test_an_ascii_locale_takes_accented_categories_and_arguments(tmp_path):
    data = write(tmp_path, clinic().write_csv().replace("ill", "décédé"))
    locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    options = ["--data", data, "--label", "outcome", "--positive", "décédé"]

    result = init(tmp_path / "study", *options, env=os.environ | locale)

    assert result.returncode == 0, result.stderr
    assert "Zürich" in result.stdout
    assert load_params(tmp_path / "study/params.yaml").datasets["table"].positive == "décédé"


def test_the_target_and_missing_codes_are_kept_and_money_is_shown(tmp_path, capsys):
    data = write(tmp_path, clinic(800).select("age", "outcome").write_csv(null_value="-99"))
    prices = write(tmp_path, "column,price\nage,12.50\n", "prices.csv")
    errors = 'true,decided,penalty\nill,well,"2,000"\nwell,ill,100\n'
    penalties = write(tmp_path, errors, "penalties.csv")
    options = ["--data", data, "--label", "outcome", "--prices", prices, "--penalties", penalties]
    options += ["--missing", "-99", ".a", "--positive", "ill", "--sensitivity", "0.95"]

    assert main(["init", str(tmp_path / "study"), *map(str, options)]) == 0

    said = capsys.readouterr().out
    assert "Column 'age': numeric, 1 missing" in said
    assert "Price of 'age': 12.5\n" in said
    assert "Penalty for deciding 'well' when 'ill' is true: 2,000\n" in said
    spec = load_params(tmp_path / "study/params.yaml").datasets["table"]
    assert (spec.missing, spec.positive, spec.sensitivity) == (("-99", ".a"), "ill", 0.95)


def test_run_needs_a_workspace(tmp_path, capsys):
    assert main(["run", "-S", "seeds=[1]", str(tmp_path)]) == 2
    assert f"{tmp_path} has no params.yaml" in capsys.readouterr().err


def test_dvc_follows_a_later_git_init(tmp_path):
    from dvc.repo import Repo

    main(["init", str(tmp_path / "study"), "--dataset", "digits"])
    assert Repo(str(tmp_path / "study")).config["core"]["no_scm"]

    subprocess.run(["git", "init", "--quiet", tmp_path], check=True)
    scaffolding.update_scaffolding(tmp_path / "study")
    assert Repo(str(tmp_path / "study")).scm.root_dir == str(tmp_path)


def test_a_packed_table_is_named_without_its_suffixes_and_keeps_its_reading(tmp_path):
    table = clinic().with_columns(ward=pl.lit("кашель"), copy="outcome")
    (data := tmp_path / "cases.csv.gz").write_bytes(
        gzip.compress(table.write_csv().encode("cp1251", "replace"))
    )
    options = ["--data", str(data), "--label", "outcome", "--encoding", "cp1251", "--allow", "copy"]

    assert main(["init", str(tmp_path / "study"), *options]) == 0

    spec = load_params(tmp_path / "study/params.yaml").datasets["cases"]
    assert (spec.encoding, spec.allow) == ("cp1251", ("copy",))


@pytest.mark.parametrize("ignore", [[], ["--ignore", "time", "offtrt"]])
def test_follow_up_columns_of_a_preset_are_named_unless_ignored(tmp_path, capsys, ignore):
    assert main(["init", str(tmp_path / "study"), "--dataset", "actg175", *ignore]) == 0
    assert ("offtrt" in capsys.readouterr().out) == (not ignore)
