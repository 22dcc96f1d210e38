import json

import pytest
from dvc.utils.serialize import load_yaml, modify_yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from afa.core.errors import InputError
from pipeline.workspace.params import load_params, parse_yaml, validate_params
from pipeline.workspace.params_file import render_params, update_params
from tests.pipeline.sandbox import CHECKOUT


@pytest.fixture
def file(tmp_path):
    (tmp_path / "params.yaml").write_text(render_params(), encoding="utf-8")
    return tmp_path / "params.yaml"


def test_the_checkouts_params_are_the_defaults():
    fix = "run `make params` after changing a setting"
    assert (CHECKOUT / "params.yaml").read_text(encoding="utf-8") == render_params(), fix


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
