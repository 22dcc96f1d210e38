"""What is known at a decision, what can be bought after it, and what was billed."""

from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from afa.core.dataset import SPLITS
from afa.core.errors import InputError
from tests.reading.records.samples import (
    PRICES,
    UNITS,
    assert_same_cases,
    frame,
    hospital,
    in_order,
    note,
    read,
    result,
    row_of,
)


def test_the_last_reported_result_is_known_and_the_first_in_the_window_is_bought():
    first = [
        ("lactate", 1.1, 2, 3),
        ("lactate", 1.2, 20, 24),
        ("lactate", 1.3, 23, 25),  # still in the laboratory at the decision
        ("lactate", 1.4, 24, 30),
        ("lactate", 1.5, 26, 27),
        ("sodium", 141, 47, 49),  # too late
        ("pulse", 70, 12, 12),
        ("pulse", 99, 30, 30),
    ]
    dataset, notes = read(*hospital(first=first))

    assert row_of(dataset)[0] == {
        "lactate (last)": "1.2",
        "lactate (hours ago)": "4",
        "lactate": "1.4",
        "pulse": "70",
        "pulse (hours ago)": "12",
    }
    schema = dataset.schema
    priced = {
        f.name for f, free in zip(schema.features, schema.price_list.free, strict=True) if not free
    }
    assert priced == {"salts", "lactate", "urine"}
    assert "discharged_at" in note(notes, "does not name are left out")


def test_a_correction_counts_once_it_is_reported():
    first = [("lactate", 9, 5, 6), ("lactate", 2, 5, 8), ("lactate", 3, 5, 30)]
    assert row_of(read(*hospital(first=first))[0])[0]["lactate (last)"] == "2"


def test_a_panel_and_a_fee_are_billed_once_for_each_sample():
    first = [
        ("sodium", 140, 25, 26),
        ("potassium", 4, 25, 27),
        ("lactate", 2, 25, 26),
        ("lactate", 2, 25, 26),
        ("sodium", "haemolysed", 30, 31),
        ("lactate", "cancelled", 33, 34),
        ("urine", "clear", 40, 41),
        ("lactate", 1, 10, 11),
    ]
    assert row_of(read(*hospital(first=first))[0])[1] == (8 + 11 + 2) + (8 + 2) + 3


def test_a_priced_column_of_the_cases_is_billed_once():
    prices = PRICES.with_columns(price=pl.when(column="age").then(5).otherwise("price"))
    assert row_of(read(*hospital(), prices)[0])[1] == 5


def test_a_test_that_is_left_out_is_not_billed():
    cases, results = hospital(first=[("rare", 1, 30, 31), ("urine", "clear", 30, 31)])
    some = frame([result(stay, "rare", stay, 30, 31) for stay in range(1, 6)])
    results = pl.concat([results, some])
    assert row_of(read(cases, results, LISTED)[0])[1] == 3
    assert row_of(read(cases, results, LISTED, allow=["rare"])[0])[1] == 4 + 3


def test_decision_times_give_rows_of_one_group_until_the_case_ends():
    cases, results = hospital(first=[("lactate", 2, 13, 14)])
    short = pl.col("stay_id").is_between(1, 10)
    ended = pl.when(short).then(pl.col("admitted") + timedelta(hours=24))
    cases = cases.with_columns(discharged_at=ended.otherwise("discharged_at"))

    dataset, notes = read(cases, results, at=["1d", 12], window="12:00")

    assert len(in_order(dataset)) == 2 * 80 - 10
    assert "10 of 80" in note(notes, "ended by 24 h")
    assert row_of(dataset, 0) == ({"hours since start": "12", "lactate": "2"}, 13)
    later = {"hours since start": "24", "lactate (last)": "2", "lactate (hours ago)": "11"}
    assert row_of(dataset, 1) == (later, 0)
    groups = [set(getattr(dataset, split).groups) for split in SPLITS]
    assert sum(map(len, groups)) == len(set.union(*groups)) == 80


def test_the_stays_of_one_patient_share_a_split():
    cases, results = hospital()
    dataset, _ = read(cases.with_columns(patient_id=pl.col("stay_id") // 2), results)
    assert len(np.unique(in_order(dataset).groups)) == 40


def test_cases_with_hardly_any_result_are_no_copies_of_each_other():
    cases, results = hospital(300)
    results = results.filter(pl.col("stay_id") < 150)
    dataset, notes = read(cases.with_columns(age=50), results, at=[12, 24])
    assert len(np.unique(in_order(dataset).groups)) == 300
    assert not any("repeat another" in line for line in notes)


def test_a_case_that_was_exported_under_two_ids_stays_in_one_split():
    cases, results = hospital()
    again = pl.col("stay_id") + 1000
    twice = (pl.concat([one, one.with_columns(again)]) for one in (cases, results))
    groups = in_order(read(*twice)[0]).groups
    assert (groups[:80] == groups[80:]).mean() > 0.6


def test_a_result_that_copies_the_label_is_left_out_with_its_age():
    cases, results = hospital(200)
    ill = cases.filter(outcome="ill")["stay_id"]
    told = frame([result(stay, "verdict", 1, stay % 9, 10) for stay in ill])
    prices = pl.concat(
        [PRICES, pl.DataFrame({"column": ["verdict"], "price": [0]})], how="diagonal"
    )
    dataset, notes = read(cases, pl.concat([results, told]), prices)
    assert not [column for column in dataset.schema.columns if "verdict" in column.name]
    assert "label" in note(notes, "'verdict' is left out")


def test_the_end_of_a_case_cannot_be_a_feature():
    listed = pl.DataFrame({"column": ["discharged_at"], "price": [0]})
    with pytest.raises(InputError, match=r"discharged_at.*ends"):
        read(*hospital(), pl.concat([PRICES, listed], how="diagonal"))


def test_a_result_without_the_time_of_its_report_is_not_used():
    cases, results = hospital(first=[("lactate", 7, 2, 3)])
    results = results.with_columns(reported=pl.when(pl.col("stay_id") > 0).then("reported"))
    dataset, notes = read(cases, results)
    assert row_of(dataset)[0] == {}
    assert note(notes, "without the time").endswith(": 1.")


def test_a_result_with_only_its_day_is_known_at_the_end_of_that_day():
    cases, results = hospital(first=[("lactate", 1, 2, 3), ("lactate", 7, 30, 31)])
    results = results.with_columns(pl.col("reported").dt.date())
    assert row_of(read(cases, results)[0])[0]["lactate (last)"] == "1"


def test_the_order_of_the_results_changes_nothing():
    cases, results = hospital(first=[("lactate", 1, 2, 3), ("lactate", 7, 2, 3)])
    assert_same_cases(read(cases, results)[0], read(cases, results.reverse())[0])


CASES, RESULTS = hospital(40)
LISTED = pl.concat([PRICES, pl.DataFrame({"column": ["rare"], "price": [4]})], how="diagonal")
LATE = st.builds(
    result,
    stay=st.integers(0, 39),
    test=st.sampled_from([*UNITS, "urine", "rare", "unlisted"]),
    value=st.sampled_from([None, -999, 1e30, "1,234", "0,5", "bloody", "<3", "2.1 g/L", "-"]),
    collected=st.integers(-5, 60),
    reported=st.floats(48.001, 500),
    unit=st.sampled_from([None, "mg/dL", "umol/L", "furlongs"]),
)


@pytest.mark.slow
@settings(max_examples=10, deadline=None, derandomize=True)
@given(late=st.lists(LATE, max_size=60), times=st.integers(1, 30))
def test_no_result_that_is_reported_after_the_window_changes_anything(late, times):
    began = RESULTS.join(CASES, on="stay_id", maintain_order="left")["admitted"]
    timely = RESULTS.filter(RESULTS["reported"] - began <= timedelta(hours=48))
    changed = pl.concat([frame(late * times), timely])

    before, after = (read(CASES, one, LISTED, at=[6, 24])[0] for one in (RESULTS, changed))

    assert (before.schema.to_json(), before.notes) == (after.schema.to_json(), after.notes)
    for split in SPLITS:
        np.testing.assert_equal(vars(getattr(before, split)), vars(getattr(after, split)))
