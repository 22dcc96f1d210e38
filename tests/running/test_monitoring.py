import numpy as np
import polars as pl

from afa.policy import method_of
from afa.running.monitoring import Period, _likelier, alarms, review
from tests.evaluation.validation.samples import clinic
from tests.test_recalibration import by_smoking, promising, site, thrifty


def watched(policy, tables, **reading):
    periods = [review(method_of(policy), "stage2", t, 12, **reading)[1] for t in tables]
    return periods, [" ".join(found) for found in alarms(periods, 12)]


def test_a_promise_that_is_just_kept_seldom_alarms_and_a_broken_one_soon():
    random = np.random.default_rng(0)

    def alarmed(missed):
        months = random.random((12, 30)) < missed
        return any(alarms([Period(evidence={"": _likelier(m, 0.1, None)}) for m in months], 12))

    assert np.mean([alarmed(0.1) for _ in range(500)]) <= 0.02
    assert np.mean([alarmed(0.25) for _ in range(50)]) == 1


def test_good_months_do_not_excuse_later_bad_ones_and_weak_evidence_adds_up():
    periods = [Period(evidence={"low": amount}) for amount in (-50, 4, 4, -8)]
    assert alarms(periods, 12) == [[], [], ["low."], []]


def test_each_change_raises_its_own_alarm():
    policy = promising().recalibrate(site(600, shift=1))
    same = site(400, seed=1, shift=1)
    unseen = same.with_columns(state=pl.lit("ill"))  # they look as before, and are ill
    tables = [same, same.with_columns(right=None).drop("state"), unseen]
    _, found = watched(policy, tables)
    assert not found[0] and "“right”" in found[1]
    assert "Sensitivity" in found[2] and "too low" in found[2] and "moved" not in found[2]


def test_outcomes_that_come_first_for_the_ill_are_no_drift_and_no_miscalibration():
    policy, table = clinic()[0].recalibrate(site(600)), site(600, seed=1)
    early = table.with_columns(pl.when(pl.col("state") == "ill").then("state"))
    (partly, whole), found = watched(policy, [early, table])
    assert found == ["", ""]
    assert partly.figures["flagged"] == whole.figures["flagged"]
    assert partly.figures["outcomes"] < partly.figures["cases"] == whole.figures["outcomes"]


def test_a_subgroup_and_a_mean_budget_are_watched():
    policy, table = by_smoking().recalibrate(site(1000)), site(1000, seed=1)
    hidden = pl.col("smoker") & (pl.col("noise") > 0.8)
    _, found = watched(
        policy,
        [table, table.with_columns(state=pl.when(hidden).then(pl.lit("ill")).otherwise("state"))],
    )
    assert not found[0] and "“true” of “smoker”" in found[1] and "“false”" not in found[1]
    unknown = clinic()[2].drop("state")
    over, within = (watched(thrifty(most), [unknown])[1][0] for most in (10, 30))
    assert "mean budget" in over and "mean budget" not in within


def test_a_period_of_very_few_patients_has_no_figures():
    (period,), _ = watched(clinic()[0], [site(3)])
    assert period.figures.keys() == {"cases", "outcomes", "faults"}
