import subprocess
import sys

import numpy as np
import polars as pl
import pytest

import afa
from afa.batch import predict
from pipeline.cli import main
from tests import toy

pytestmark = pytest.mark.slow


def table(count=150, classes=("well", "ill")):
    random = np.random.default_rng(0)
    labels = np.arange(count) % len(classes)
    return pl.DataFrame(
        {
            "marker": 4 * labels + random.normal(size=count),
            "ward": random.choice(["east", "west", "north"], count),
            "constant": np.ones(count),
            "sparse": [None if i % 4 else float(i % 7) for i in range(count)],
            "outcome": np.array(classes)[labels],
        }
    )


def decide(policy, chart, **limits):
    case = policy.start(**limits)
    while (feature := case.next_feature()) is not None:
        case.observe({column: chart[column] for column in feature.columns})
    return case


def test_fit_save_load_with_prices(tmp_path):
    prices = pl.DataFrame({"column": table().columns[:4], "price": [12.5, 0, 1, 3]})
    fitted = afa.fit(
        table().to_pandas(), label="outcome", prices=prices, seed=np.int64(0), params=toy.TINY
    )
    fitted.save(tmp_path / "policy")
    chart = {"marker": 4.4, "ward": "east", "constant": 1, "sparse": None}
    case = decide(afa.load(tmp_path / "policy"), chart)
    assert case.decision == "ill" and case.spent >= 12.5
    assert case.probabilities == pytest.approx(decide(fitted, chart).probabilities)
    assert decide(fitted, chart, budget=12).spent <= 12
    assert main(["protocol", str(tmp_path / "policy"), "--out", str(tmp_path / "a.html")]) == 0
    page = (tmp_path / "a.html").read_text(encoding="utf-8")
    assert "Order marker" in page and "Not tested" in page


@pytest.mark.parametrize(
    "variant", ["one column", "few rows", "rare class", "one affordable", "never worth it"]
)
def test_fit_copes_with_thin_data(variant):
    data, options = table(classes=("a", "b", "c")), {}
    if variant == "one column":
        data = data.select("marker", "outcome")
    elif variant == "few rows":
        data = data[:21]
    elif variant == "rare class":
        data[0, "outcome"] = "rare"
    elif variant == "one affordable":
        prices = pl.DataFrame({"column": data.columns[:4], "price": [5, 50, 50, 50]})
        options = {"prices": prices, "budget": 5}
    else:
        errors = [(true, decided, 0.1) for true in "abc" for decided in "abc" if true != decided]
        options = {"penalties": pl.DataFrame(errors, ["true", "decided", "penalty"], orient="row")}
    case = decide(afa.fit(data, "outcome", params=toy.TINY, **options), data.row(2, named=True))
    assert case.spent == 0 if variant == "never worth it" else case.decision == "c"


def test_a_bad_setting_is_named():
    with pytest.raises(afa.InputError, match=r"stage2\.tables\.epoch is not .* epochs\?"):
        afa.fit(table(), "outcome", params={"stage2": {"tables": {"epoch": 3}}})


def test_the_library_runs_without_the_pipelines_tools():
    code = (
        "import afa, sys; afa.fit, afa.load; print({'dvc', 'prefect', 'mlflow'} & {*sys.modules})"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_a_sensitivity_target_buys_tests_that_the_penalties_alone_would_not():
    random = np.random.default_rng(0)
    ill = random.random(2000) < 0.15
    data = pl.DataFrame(
        {"marker": random.normal(2.5 * ill), "noise": random.normal(size=2000), "ill": ill}
    )
    policy = afa.fit(
        data,
        "ill",
        prices=pl.DataFrame({"column": ["marker", "noise"], "price": [20, 20]}),
        penalties=pl.DataFrame(
            {"true": [True, False], "decided": [False, True], "penalty": [100, 100]}
        ),
        positive=True,
        sensitivity=0.9,
        params=toy.TINY,
    )
    flagged = predict(policy, data)["decision"].to_numpy()
    assert flagged[ill].mean() > 0.9 and flagged[~ill].mean() < 0.5
