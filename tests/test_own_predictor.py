import numpy as np
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
from sklearn.svm import LinearSVC

import afa
from afa.policy import method_of
from pipeline import cli
from tests import toy
from tests.test_estimators import patients

TABLE, LABELS, NUMBERS = patients(240)
LABELLED = TABLE.assign(state=LABELS)


def fit(estimator, table=LABELLED, method="fixed_list"):
    options = {"budget": 2, "method": method, "params": toy.TINY, "verbose": False}
    return afa.fit(table, "state", estimator=estimator, **options)


class Doubting(LogisticRegression):
    pass


@pytest.mark.parametrize(
    "estimator", [LogisticRegression(), HistGradientBoostingClassifier(max_iter=20), LinearSVC()]
)
def test_any_classifier_makes_the_decisions_and_is_left_unfitted(estimator):
    policy = fit(estimator)
    assert (policy.predict(TABLE)["decision"] == LABELS).mean() > 0.9
    own = method_of(policy).predictor.predictor
    assert type(own.model.held) is type(estimator) and not hasattr(estimator, "classes_")
    takes_gaps = isinstance(estimator, HistGradientBoostingClassifier)
    assert (own.presentation.fill is None) == takes_gaps


def test_the_policy_buys_what_this_model_reads_and_not_what_tells_most():
    columns = make_column_transformer((OneHotEncoder(), ["ward"]), ("passthrough", ["t4"]))
    policy = fit(make_pipeline(columns, Ridge()), TABLE.assign(state=NUMBERS), method=None)
    assert {order[0] for order in policy.predict(TABLE)["features"]} == {"ward"}
    assert {"stage2", "refined"} <= set(policy.curves["method"])
    assert policy.curves["score"].max() < 0.55  # with tsh it would be over 0.9


def test_a_foreign_type_opens_only_on_the_users_word(tmp_path, capsys):
    fit(LogisticRegression()).save(tmp_path / "plain")
    assert afa.load(tmp_path / "plain").name == "fixed_list"

    policy, name = fit(Doubting()), f"{__name__}.Doubting"
    policy.save(folder := tmp_path / "foreign")
    with pytest.raises(afa.InputError, match=rf"trusted=\['{name}'\]"):
        afa.load(folder)
    assert afa.load(folder, trusted=[name]).predict(TABLE).equals(policy.predict(TABLE))
    TABLE.to_csv(tmp_path / "cases.csv", index=False)
    words = ["predict", str(folder), str(tmp_path / "cases.csv"), "--out", str(tmp_path / "a.csv")]
    assert cli.main(words) and "--trust" in capsys.readouterr().err
    assert not cli.main([*words, "--trust", name])


def test_what_only_pickle_could_hold_is_not_saved(tmp_path):
    policy = fit(make_pipeline(FunctionTransformer(lambda x: np.tanh(x)), LogisticRegression()))
    with pytest.raises(afa.InputError, match="pickle"):
        policy.save(tmp_path / "policy")
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("estimator", [Ridge(), LogisticRegression, "forest"])
def test_what_is_no_classifier_is_refused(estimator):
    with pytest.raises(afa.InputError, match=r"`estimator`.*classifier"):
        fit(estimator)
