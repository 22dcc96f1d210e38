"""What a form's entries turn into."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from afa.core.errors import InputError
from flows.runner.run_workspace import Axis, chosen_params, variants


def test_a_preset_can_be_chosen_and_overridden_in_one_request(home):
    overrides = ["datasets.ckd.budget=5", "stage2.tables.epochs=9"]
    document = chosen_params(home, overrides, ["ckd", "ward"], [4])
    assert list(document["datasets"]) == ["ckd", "ward"]
    assert document["datasets"]["ckd"] == {"preset": "ckd", "budget": 5}
    assert document["seeds"] == [4]
    assert [document[stage]["tables"]["epochs"] for stage in ("stage1", "stage2")] == [3, 9]


@pytest.mark.parametrize(
    ("datasets", "seeds", "vary", "message"),
    [
        (["wart"], [], [], "no data set 'wart'; choose from ward, digits"),
        ([], [1, 1], [], "a seed is listed twice"),
        ([], [], [("stage2.tables.epoch", "1, 2")], "did you mean epochs"),
        ([], [], [("stage2.tables.epochs", "1, many")], "stage2.tables.epochs.*'many'"),
        ([], [], [("stage2.tables.epochs", " ")], "some values"),
        ([], [], [("stage2.tables.epochs", "1, [2")], "not valid YAML"),
        ([], [], [("device", "cpu"), ("device ", "auto")], "device is listed twice"),
        ([], list(range(501)), [], "1002 cells or more; the limit is 1000"),
    ],
)
def test_a_bad_sweep_is_refused_before_it_starts(home, datasets, seeds, vary, message):
    with pytest.raises(InputError, match=message):
        variants(home, datasets, seeds, [Axis(key=k, values=v) for k, v in vary], [])


@settings(max_examples=15, derandomize=True, deadline=None)
@given(
    st.lists(st.integers(1, 99), min_size=1, max_size=3),
    st.lists(st.sampled_from(["1e-3", "0.02", "3e-05"]), min_size=1, max_size=2),
    st.sampled_from(["{}", "[{}]"]),
)
def test_a_sweep_holds_each_combination_once(home, epochs, rates, typed):
    vary = [
        Axis(key="stage2.tables.epochs", values=typed.format(", ".join(map(str, epochs)))),
        Axis(key="stage2.tables.learning_rate", values=",".join(rates)),
    ]
    tried = [d["stage2"]["tables"] for d in variants(home, [], [], vary, []).values()]
    assert sorted((t["epochs"], t["learning_rate"]) for t in tried) == sorted(
        {(count, float(rate)) for count in epochs for rate in rates}
    )


def test_lists_can_be_the_values(home):
    found = variants(home, [], [], [Axis(key="rivals.methods", values="[], [exact_tree]")], [])
    assert [document["rivals"]["methods"] for document in found.values()] == [[], ["exact_tree"]]


def test_a_sweep_finds_the_workspace_s_folder_of_weights(home):
    (home.root / "tuned").mkdir()
    vary = [Axis(key="classifier.backbone.weights", values="tuned, facebook/dinov2-small")]
    documents = variants(home, [], [], vary, ["classifier.backbone.name=vit"])
    found = [document["classifier"]["backbone"] for document in documents.values()]
    assert [one["weights"] for one in found] == [str(home.root / "tuned"), "facebook/dinov2-small"]
