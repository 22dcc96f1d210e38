import json
import subprocess
import sys
from pathlib import Path

import pytest
from dvc.utils.serialize import load_yaml, modify_yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from afa.core.errors import InputError
from examples.make_example import write_example
from pipeline.cli import main
from pipeline.workspace import DEFAULTS_FILE
from pipeline.workspace.params import (
    EXAMPLE,
    default_params,
    load_params,
    parse_yaml,
    render_defaults,
    render_params,
    update_params,
    validate_params,
)
from tests.pipeline.sandbox import CHECKOUT


@pytest.fixture
def file(tmp_path):
    datasets = {name: {"preset": name} for name in ("breast_cancer", "digits")}
    (tmp_path / "params.yaml").write_text(render_defaults(datasets), encoding="utf-8")
    return tmp_path / "params.yaml"


def test_the_checkouts_params_are_the_defaults():
    fix = "run `make params` after changing a setting"
    assert (CHECKOUT / "params.yaml").read_text(encoding="utf-8") == render_defaults(EXAMPLE), fix


def test_the_checkout_trains_on_the_manual_s_clinic(tmp_path):
    write_example(tmp_path)
    (spec,) = load_params(CHECKOUT / "params.yaml").datasets.values()
    kept = {Path(file).name: (CHECKOUT / file).read_text() for file in spec.input_files()}
    made = {file.name: file.read_text() for file in tmp_path.iterdir()}
    assert kept == made, "run `python examples/make_example.py examples/clinic`"


def leaves(values, prefix=""):
    for key, value in values.items():
        if isinstance(value, dict):
            yield from leaves(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def test_a_new_workspace_pins_no_default_and_points_to_them(tmp_path):
    main(["init", str(tmp_path), "--dataset", "digits"])
    file = tmp_path / "params.yaml"
    text = file.read_text()

    update_params(file)

    assert {key: value for key, value in leaves(load_yaml(file)) if value is not None} == {
        "seeds": [0],
        "datasets.digits.preset": "digits",
        "budgeted.experiments": [],
    }
    assert file.read_text() == text and str(DEFAULTS_FILE) in text
    assert default_params().items() <= load_yaml(tmp_path / DEFAULTS_FILE).items()


ONLY_PARAMS = "{stages: {params: {cmd: 'true', params: [stage2, device]}}}"


def test_a_dvc_experiment_can_set_every_key_and_the_comments_stay(tmp_path, monkeypatch):
    root, file = tmp_path / "study", tmp_path / "study/params.yaml"
    monkeypatch.setenv("DVC_SITE_CACHE_DIR", str(tmp_path / "dvc"))
    monkeypatch.setenv("DVC_NO_ANALYTICS", "1")
    subprocess.run(["git", "init", "--quiet", root], check=True)
    main(["init", str(root), "--dataset", "heart"])
    (root / "dvc.yaml").write_text(ONLY_PARAMS)
    file.write_text(file.read_text().replace("heart\n", "heart\n    positive: yes  # ${mine}\n"))
    written = file.read_text()
    for words in ("config user.name afa", "config user.email a@b.invalid", "add .", "commit -m a"):
        subprocess.run(["git", *words.split()], cwd=root, check=True)

    def experiment(*overrides):
        options = [word for override in overrides for word in ("-S", override)]
        subprocess.run([sys.executable, "-m", "dvc", "exp", "run", *options], cwd=root, check=True)
        return update_params(file)  # as `prepare` does

    params = experiment("stage2.tables.epochs=41")
    assert params.stage2.tables.epochs == 41 and params.datasets["heart"].positive == "yes"
    assert file.read_text() == written.replace("stage2:\n", "stage2:\n  tables:\n    epochs: 41\n")

    wanted = dict(leaves(default_params())) | {"device": "cpu", "datasets.heart.budget": 5}
    experiment(*(f"{key}={json.dumps(value)}" for key, value in wanted.items()))
    assert wanted.items() <= dict(leaves(load_yaml(file))).items()


def test_keys_left_out_take_their_defaults_at_any_depth(file):
    defaults = load_params(file)
    file.write_text("datasets: {digits: {preset: digits}}\nstage2: {tables: {epochs: 3}}\nrank:\n")

    params = update_params(file)

    assert params.stage2.tables == defaults.stage2.tables.model_copy(update={"epochs": 3})
    assert (params.rank, params.refine, params.seeds) == (defaults.rank, defaults.refine, [0])
    assert load_params(file) == params
    assert set(load_yaml(file)) == set(type(params).model_fields)  # as DVC needs them


def test_overrides_change_one_value_and_keep_the_comments(file):
    before = file.read_text()

    params = update_params(file, ["stage2.tables.learning_rate=1e-3", "seeds=[0,1,2]"])

    assert params.seeds == [0, 1, 2] and params.stage2.tables.learning_rate == 0.001
    assert load_yaml(file)["stage2"]["tables"]["learning_rate"] == 0.001
    assert file.read_text().count("#") == before.count("#")


@pytest.mark.parametrize("methods", [[], ["gdfs", "dime"]])
@pytest.mark.parametrize(
    "typed",
    ["  # which\n  - exact_tree", "\n    # which\n    - exact_tree", "  # a\n  # b\n  - dqn"],
)
def test_a_dashed_list_with_a_comment_can_be_overridden(file, typed, methods):
    file.write_text(f"rivals:\n  methods:{typed}\n  exact_tree:\n    bins: 4\n")

    update_params(file, ["datasets.digits.preset=digits", f"rivals.methods={methods}"])

    rivals = load_params(file).rivals
    assert list(rivals.methods) == methods and rivals.exact_tree.bins == 4


def test_each_section_can_be_overridden_after_dvc_has_rewritten_the_file(file):
    defaults = load_params(file)
    values = defaults.model_dump(mode="json")
    with modify_yaml(file) as document:  # as `dvc exp run -S` does: lists become dashed
        document["rivals"]["methods"] = ["exact_tree"]
        document["budgeted"]["experiments"] = values["budgeted"]["experiments"]
    rewritten = file.read_text()
    assert "- exact_tree" in rewritten

    for name in ("rivals", "budgeted"):
        for key, value in values[name].items():
            file.write_text(rewritten)
            update_params(file, [f"{name}.{key}={json.dumps(value)}"])
            assert load_params(file) == defaults


def test_overrides_add_and_remove_data_sets(file):
    changes = ["datasets.mine.data=a b.csv", "datasets.mine.label=no", "datasets.digits=null"]

    params = update_params(file, changes)

    assert list(params.datasets) == ["breast_cancer", "mine"]
    assert (params.datasets["mine"].data, params.datasets["mine"].label) == ("a b.csv", "no")
    assert load_params(file) == params


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("stage2.tables.epochs=0", "stage2.tables.epochs: .* greater than or equal to 1"),
        ("stage2.tables.epoch=5", "stage2.tables.epoch is not a known key .did you mean epochs"),
        ("stage3.epochs=5", "stage3 is not a known key"),
        ("stage2=5", "stage2: should hold keys"),
        ("seeds=3", "seeds: .*list"),
        ("seeds=[]", "seeds: .*at least 1"),
        ("seeds=[1,1]", "seeds: a seed is listed twice"),
        ("seeds=[true]", "seeds.0: "),
        ("seeds=[0", "not valid YAML"),
        ("seeds.first=1", "seeds is a value"),
        ("stage1.heads=5", "stage1: width .* multiple of heads"),
        ("datasets.digits.preset=digit", "datasets.digits: there is no preset"),
        ("datasets.digits.lable=x", "datasets.digits.lable .*did you mean label"),
        ("datasets.a b.preset=digits", "'a b' cannot name a data set"),
        ("datasets.it's.preset=digits", "cannot name a data set"),
        ("datasets.budgeted.preset=digits", "cannot name a data set"),
        ("epochs", "write key=value"),
    ],
)
def test_a_bad_override_names_its_key_and_writes_nothing(file, override, message):
    before = file.read_bytes()
    with pytest.raises(InputError, match=message):
        update_params(file, ["rank.tables=random", override])
    assert file.read_bytes() == before


@pytest.mark.parametrize(
    ("text", "message"),
    [("", "must hold keys"), ("a: 1\n\tb: 2", "line 2"), ("seeds: [0]\nseeds: [1]", "duplicate")],
)
def test_a_broken_file_is_named(file, text, message):
    file.write_text(text)
    with pytest.raises(InputError, match=f"params.yaml.*{message}"):
        update_params(file)


WORDS = st.sampled_from(["no", "null", "True", "1e3", "007", "a: b", "#1", "${x}", "~", "é", " x"])


@settings(max_examples=30, deadline=None, derandomize=True)
@given(
    st.lists(WORDS | st.text(min_size=1), min_size=3, max_size=3), st.sampled_from(["2024", "no"])
)
def test_any_column_name_survives_the_file(words, name):
    spec = {"data": "x.csv", "label": words[0], "ignore": [words[1]], "columns": {words[2]: "date"}}
    written = parse_yaml(render_params({name: spec}).encode(), "params.yaml")
    assert validate_params(written).datasets == validate_params({"datasets": {name: spec}}).datasets
