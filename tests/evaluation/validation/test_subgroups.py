from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from afa import InputError
from afa.metrics.subgroups import subgroup_flags
from afa.reading.files.sources import read_table
from afa.reading.subgroups import Division, divide
from tests import toy
from tests.evaluation.validation.samples import made_up


def sizes(cells):
    (found,) = divide(read_table(pl.DataFrame({"c": cells})), toy.plain_schema(1, 1), "y", ["C"])
    return dict(zip(found.names, np.bincount(found.members).tolist(), strict=True))


@pytest.mark.parametrize(
    "cells, expected",
    [
        (["Male", "male ", "Male", "F", "NA", None], {"F": 1, "Male": 3, "(empty)": 2}),
        (["Y", "yes", "Y", "N"], {"N": 1, "Y": 3}),
        (["(empty)", None, None], {"(empty)": 1, "((empty))": 2}),
        ([None, None], {"(empty)": 2}),
        ([100000001, 100000002, 3], {"3": 1, "100000001": 1, "100000002": 1}),
        (
            [*np.arange(20, 100) + 0.123, None],
            {"under 40": 20, "40 to under 60": 20, "60 to under 80": 20, "80 or more": 20}
            | {"(empty)": 1},
        ),
        ([0] * 100 + [*range(1, 21)], {"under 1": 100, "1 to under 11": 10, "11 or more": 10}),
        (
            [f"2024-{month:02}-01" for month in range(1, 13)],
            {"before 2024-04-01": 3, "2024-04-01 to before 2024-07-01": 3}
            | {"2024-07-01 to before 2024-10-01": 3, "2024-10-01 or later": 3},
        ),
    ],
)
def test_a_column_is_divided(cells, expected):
    assert sizes(cells) == expected


def test_too_many_subgroups_are_refused():
    with pytest.raises(InputError, match="100"):
        sizes([f"P{index}" for index in range(101)])


def wards(count, many):
    return Division("ward", tuple(map(str, range(many))), np.arange(count) % many)


def test_chance_rarely_flags_any_of_many_equal_subgroups():
    flagged = [subgroup_flags(made_up(1500, seed=seed), [wards(1500, 15)]) for seed in range(30)]
    assert sum(map(bool, flagged)) <= 3


@pytest.mark.parametrize("classes, figure", [(2, "AUROC"), (3, "accuracy")])
def test_only_the_worse_subgroup_is_flagged(classes, figure):
    division = wards(3000, 6)
    signal = np.where(division.members == 4, 0.2, 2)[:, None]
    (flag,) = subgroup_flags(made_up(3000, classes, signal=signal), [division])
    assert (flag.kind, flag.column, flag.subgroup) == ("worse_subgroup", "ward", "4")
    assert figure in flag.message


def test_repeated_patients_do_not_make_equal_subgroups_differ():
    patients = np.arange(3000) // 10
    division = Division("ward", ("a", "b", "c"), patients % 3)
    repeated = [made_up(300, seed=seed)[patients] for seed in range(20)]
    grouped = [subgroup_flags(replace(rows, groups=patients), [division]) for rows in repeated]
    assert sum(map(bool, grouped)) <= 3
    assert sum(bool(subgroup_flags(rows, [division])) for rows in repeated) > 15


def test_subgroups_of_very_few_patients_are_joined_or_hidden():
    division = Division("ward", tuple("abc"), np.repeat([0, 1, 2], [3, 40, 3]))
    assert division.shown(None).names == ("b", "(others)")
    shown = division.shown(np.repeat(np.arange(42), [3, *[1] * 40, 3]))
    assert shown.names == ("b",) and np.count_nonzero(shown.members < 0) == 6


def test_a_small_subgroup_is_flagged_and_can_still_be_worse():
    decided, few = made_up(1000), np.arange(1000) < 16
    decided = replace(decided, decisions=np.where(few, 1 - decided.labels, decided.decisions))
    flags = subgroup_flags(decided, [Division("ward", ("a", "b"), 1 * few)])
    assert [(f.kind, f.subgroup) for f in flags] == [
        ("worse_subgroup", "b"),
        ("small_subgroup", "b"),
    ]
