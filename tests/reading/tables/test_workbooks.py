import datetime
import zipfile
from contextlib import contextmanager
from dataclasses import replace
from math import nan

import numpy as np
import pytest
import xlsxwriter

from afa.core.errors import InputError
from tests.reading.tables.samples import build, clinic, encode_cases, in_row_order, notes

ROWS = 40


@pytest.fixture
def path(tmp_path):
    return tmp_path / "t.xlsx"


def add_cases(workbook, name=None, top=0):
    """Column A is left to the test, under the heading x."""
    sheet = workbook.add_worksheet(name)
    sheet.write_row(top, 0, ["x", "age", "outcome"])
    sheet.write_column(top + 1, 1, np.arange(ROWS) + 20.5)
    sheet.write_column(top + 1, 2, clinic(ROWS)["outcome"])
    return sheet


@contextmanager
def cases(path, cells=(), number_format="General"):
    with xlsxwriter.Workbook(path) as workbook:
        sheet = add_cases(workbook)
        style = workbook.add_format({"num_format": number_format})
        sheet.write_column("A2", (list(cells) * ROWS)[:ROWS], style)
        yield sheet


def first_column(path):
    return in_row_order(build(path))[:, 0]


@pytest.mark.parametrize(
    ("cells", "number_format", "expected"),
    [
        ([1.234, "0,9", 1.156, "<0,2"], "General", [1.234, 0.9, 1.156, 0.1]),
        ([1.5e-10, "2", 0.1234567891], "General", [1.5e-10, 2, 0.1234567891]),
        ([datetime.time(8, 30), datetime.time(17, 15), "9:45"], "hh:mm", [8.5, 17.25, 9.75]),
        ([26.5 / 24, 3.25 / 24], "[h]:mm", [26.5, 3.25]),
        ([26.5 / 24, 3.25 / 24, 2], "h:mm", [26.5, 3.25, 48]),
        ([datetime.date(1970, 1, 31), "02.02.1970"], "yyyy-mm-dd", [30, 32]),
        ([True, "no", 1], "General", [1, 0, 1]),
    ],
)
def test_each_cell_is_read_by_its_own_type(path, cells, number_format, expected):
    with cases(path, cells, number_format):
        pass
    np.testing.assert_array_equal(first_column(path)[: len(cells)], np.float32(expected))


@pytest.mark.parametrize("date_1904", [False, True])
@pytest.mark.parametrize("number_format", ["h:mm", "[h]:mm"])
@pytest.mark.parametrize("hours", [[26.5, 3.25, 48], [26.5, 24, 72]])
def test_durations_do_not_depend_on_the_day_zero(path, date_1904, number_format, hours):
    with xlsxwriter.Workbook(path, {"date_1904": date_1904}) as workbook:
        style = workbook.add_format({"num_format": number_format})
        add_cases(workbook).write_column("A2", np.resize(hours, ROWS) / 24, style)
    assert first_column(path)[:3].tolist() == hours


def test_true_numbers_say_nothing_of_the_mark_in_typed_text(path):
    with cases(path, [0.9, 1.1, "1,234"]):
        pass
    with pytest.raises(InputError, match=r"row 4: '1,234'.*decimal"):
        build(path)


def test_none_among_numbers_is_a_category_as_in_csv_but_not_for_a_format_1_policy(path):
    with cases(path, [1, 2]):
        pass
    schema = build(path).schema
    with cases(path, ["None", 1, 2]):
        pass
    assert build(path).schema.columns[0].categories == ("1", "2", "None")
    old = replace(schema, columns=tuple(replace(c, notation=None) for c in schema.columns))
    np.testing.assert_array_equal(encode_cases(old, path)[:3, 0], [nan, 1, 2])


@pytest.mark.parametrize("error", ["#NAME?", "#SPILL!", "#CALC!"])
def test_an_error_is_a_missing_value(path, error):
    with cases(path, [1.5]) as sheet:
        sheet.write_formula("A3", "=X()", None, "#N/A")
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, part in parts.items():
            archive.writestr(name, part.replace(b"#N/A", error.encode()))
    np.testing.assert_array_equal(first_column(path)[:3], [1.5, nan, 1.5])


@pytest.mark.parametrize("saved", ["", 0])
def test_uncalculated_formulas_are_refused_unless_their_column_is_ignored(path, saved):
    with cases(path, [1.5]) as sheet:
        for row in range(30, 42):
            sheet.write_formula(f"A{row}", f"=B{row}*2", None, saved)
    with pytest.raises(InputError, match=r"'x', row 30.*formula.*12"):
        build(path)
    assert build(path, ignore=["x"]).schema.width == 1


def test_calculated_formulas_and_an_uncalculated_total_are_fine(path):
    with cases(path, [1.5]) as sheet:
        sheet.write_formula("A2", "=B2*2", None, 41)
        sheet.write_row(ROWS + 1, 0, ["Total", "=SUM(B2:B41)"])
    assert first_column(path).tolist() == [41] + [1.5] * (ROWS - 1)
    assert "Warning" not in notes(path)


def test_a_merged_cell_holds_for_each_of_its_rows(path):
    with cases(path) as sheet:
        for number, row in enumerate(range(1, ROWS, 5)):
            sheet.merge_range(row, 0, row + 4, 0, ["north", "south"][number % 2])
    assert first_column(path).tolist() == ([0] * 5 + [1] * 5) * 4


def test_a_header_of_two_merged_rows(path):
    with xlsxwriter.Workbook(path) as workbook:
        sheet = add_cases(workbook, top=1)
        sheet.write_column("A3", range(ROWS))
        sheet.merge_range("A1:B1", "chart")
        sheet.merge_range("C1:C2", "outcome")
    assert [column.name for column in build(path).schema.columns] == ["x", "age"]


@pytest.mark.parametrize(
    ("name", "rows"),
    [
        ("first", [["How to fill it in"], ["x", "age", "outcome"], ["any", "years", "ill or not"]]),
        ("Instructions", [["x", "age", "outcome"], [1, 54, "ill"]]),
        ("first", [["x", "a"], ["age", "b"], ["outcome", "c"], *[[n, n] for n in range(50)]]),
    ],
)
def test_a_sheet_that_describes_the_data_is_passed_over(path, name, rows):
    with xlsxwriter.Workbook(path) as workbook:
        sheet = workbook.add_worksheet(name)
        for number, row in enumerate(rows):
            sheet.write_row(number, 0, row)
        add_cases(workbook, "second").write_column("A2", range(ROWS))
    assert first_column(path).tolist() == list(range(ROWS))


def test_a_few_new_cases_are_not_passed_over_for_a_longer_sheet(path):
    with xlsxwriter.Workbook(path) as workbook:
        sheet = workbook.add_worksheet("today")
        sheet.write_row("A1", ["x", "age"])
        sheet.write_row("A2", [7, 54])
        add_cases(workbook, "archive").write_column("A2", range(ROWS))
    assert encode_cases(build(path).schema, path).tolist() == [[7, 54]]
