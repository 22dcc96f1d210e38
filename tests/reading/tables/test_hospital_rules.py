"""A price list's `always`, `only_if`, critical limits and panels that overlap."""

import numpy as np
import polars as pl
import pytest

from afa.core.errors import InputError
from afa.reading.table_dataset import dataset_from_table

RANDOM = np.random.default_rng(0)
TABLE = pl.DataFrame(
    {
        "age": RANDOM.integers(5, 90, 200),
        "ward": RANDOM.choice(["ear and nose", "heart"], 200),
        "K (serum)": RANDOM.normal(4, 1, 200),
        "ct": RANDOM.normal(size=200),
        "ill": RANDOM.integers(2, size=200),
    }
)


def schema_of(*extra_rows, budget=None, **cells):
    """`cells` are by heading, for the rows of potassium and the CT."""
    rows = [{"column": name, "price": 0} for name in ("age", "ward")]
    for place, (name, price) in enumerate([("K (serum)", 5), ("ct", 90)]):
        rows.append({"column": name, "price": price} | {h: v[place] for h, v in cells.items()})
    prices = pl.DataFrame([*rows, *extra_rows])
    return dataset_from_table(TABLE, "ill", prices=prices, budget=budget)[0].schema


@pytest.mark.parametrize(
    ("text", "holds"),
    [
        ("age >= 18", [False, True, True, False]),
        ("Age≥18 AND ward = Heart", [False, False, True, False]),
        ("age < 18 or age > 60 and ward <> heart", [True, False, False, False]),
        ("(age < 18 or age > 60) and ward == 'heart'", [False, False, True, False]),
        ('ward = "ear and nose" or (k (serum) > 5,5)', [True, True, False, True]),
        ("age != 40", [True, False, True, False]),
    ],
)
def test_a_condition_holds_only_of_known_values(text, holds):
    schema = schema_of(only_if=[None, text])
    ear, heart = map(schema.columns[1].categories.index, ("ear and nose", "heart"))
    known = np.array([[17, ear, 4, 0], [40, ear, 4, 0], [70, heart, 4, 0], [np.nan, np.nan, 6, 0]])
    assert schema.conditions[0].holds(known, schema.columns).tolist() == holds


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"only_if": [None, "agee > 3"]}, "Did you mean 'age'"),
        ({"only_if": [None, "ward = lung"]}, "no category"),
        ({"only_if": [None, "ward > heart"]}, "no order"),
        ({"only_if": [None, "18 < age < 65"]}, "only_if"),
        ({"only_if": [None, "(age > 3"]}, "cannot be read"),
        ({"only_if": [None, "age > 18 months"]}, "months"),
        ({"only_if": [None, "age > 3 & age < 9"]}, "only_if"),
        ({"only_if": [None, "print('x')"]}, "cannot be read"),
        ({"only_if": [None, "(" * 400]}, "brackets"),
        ({"only_if": [None, "ct > 0"]}, "its own result"),
        ({"only_if": ["ct > 0", "K (serum) > 0"]}, "which requires"),
        ({"critical_high": ["#REF!", None]}, "formula"),
        ({"always": [None, "sometimes"]}, "neither yes nor no"),
        ({"always": [None, "yes"], "only_if": [None, "K (serum) > 5"]}, "waits for 'K"),
        ({"always": ["yes", "yes"], "budget": 94}, "95 or more"),
        ({"critical_low": [6, None], "critical_high": [3, None]}, "not below"),
    ],
)
def test_a_rule_that_cannot_be_kept_is_refused(given, cause):
    with pytest.raises(InputError, match=cause):
        schema_of(**given)


def test_limits_may_have_their_signs_and_a_condition_its_units():
    limits = {"critical_low": ["<2.8", None], "critical_high": ["> 6.2", None]}
    schema = schema_of(only_if=[None, "K (serum) < 5 mmol/L"], unit=["mmol/L", None], **limits)
    assert schema.critical_limits[:, 2] == pytest.approx([2.8, 6.2])
    assert schema.conditions[0].alternatives[0][0].value == 5


def test_a_mandatory_test_must_be_in_the_table():
    with pytest.raises(InputError, match="not in use"):
        schema_of({"column": "swab", "price": 1, "always": "yes"})


def test_a_critical_limit_is_kept_for_a_rare_test_and_refused_for_an_unused_one():
    prices = pl.DataFrame({"column": ["age", "ct"], "price": 5, "critical_high": [None, 3]})
    table = TABLE.select("age", "ill", pl.when(pl.col("age") < 8).then("ct"))
    assert dataset_from_table(table, "ill", prices=prices)[0].schema.has_critical_limits
    with pytest.raises(InputError, match=r"critical_high.*not in use"):
        dataset_from_table(table, "ill", prices=prices, ignore=["ct"])


def test_a_panel_may_hold_what_is_sold_alone_and_inherits_its_rules():
    panel = [{"column": name, "price": 92, "panel": "both"} for name in ("K (serum)", "ct")]
    schema = schema_of(*panel, only_if=[None, "age >= 18"], critical_high=[6.2, None])
    assert [f.name for f in schema.features] == ["age", "ward", "K (serum)", "both", "ct"]
    assert {one.feature for one in schema.conditions} == {"ct", "both"}
    assert schema.columns[2].critical_high == 6.2
    with pytest.raises(InputError, match="differently"):
        schema_of(panel[0] | {"critical_high": 7}, panel[1], critical_high=[6.2, None])
    with pytest.raises(InputError, match="already priced"):
        schema_of(*panel, panel[0])


@pytest.mark.parametrize("marker", ["NA", "-", "n.a.", "none"])
def test_a_marker_is_an_empty_cell_under_every_optional_heading(marker):
    panel = [{"column": name, "price": 92, "panel": "both"} for name in ("K (serum)", "ct")]
    marked = dict.fromkeys(("unit", "code", "critical_high", "empty", "always", "only_if"), marker)
    given = {"unit": ["mmol/L", None], "empty": [None, "unavailable"]}
    schema = schema_of(*(row | marked for row in panel), **given)
    assert schema.to_json() == schema_of(*panel, **given).to_json()
