"""The layouts in which programs and people save a table."""

import subprocess
import sys

import numpy as np
import polars as pl
import pytest

from afa.core.errors import InputError
from afa.reading.files.sources import read_table
from tests.reading.tables.samples import (
    assert_same,
    build,
    clinic,
    encode_cases,
    in_row_order,
    notes,
    write,
)

HEADER, *LINES = clinic().write_csv().splitlines()


def joined(*lines):
    return "\n".join(lines) + "\n"


def as_r_writes(separator, quote):
    style = "non_numeric" if quote else "never"
    table = clinic().select(pl.int_range(1, 41).cast(pl.String).alias("row"), pl.all())
    text = table.write_csv(separator=separator, quote_style=style, null_value="NA")
    return text.split(separator, 1)[1]


ARFF = joined(
    "% A comment, with commas",
    "@RELATION clinic",
    "@attribute age integer",
    "@ATTRIBUTE\t'size µm' REAL % of a cell",
    "@attribute ward {east, Zürich, 'north, upper'}",
    '@attribute "smoker" {yes,no}',
    "@attribute seen date 'yyyy-MM-dd'",
    "@attribute outcome{well,ill}",
    "@data",
    *(
        line.replace('"', "'").replace(",no", ",\tno").replace(",yes", ",,yes") + ",\t % seen"
        for line in clinic().write_csv(null_value="?").splitlines()[1:]
    ),
)
LAYOUTS = {
    "r.txt": as_r_writes(" ", quote=True),
    "r.tsv": as_r_writes("\t", quote=True),
    "unquoted r.tsv": as_r_writes("\t", quote=False),
    "weka.arff": ARFF,
    "units.csv": joined(HEADER, "years,µm,,yes/no,,", *LINES),
    "bracketed units.csv": joined(HEADER, "[a],(10^-6 m),,,,(well or ill)", *LINES),
    "dashes for units.csv": joined(HEADER, "-,-,,,,", *LINES),
    "totals.csv": joined(HEADER, *LINES, "Total,200,,,,", "Mean:,5,,,,"),
    "header twice.csv": joined(HEADER, *LINES[:20], HEADER, *LINES[20:]),
    "fenced.csv": joined("```csv", HEADER, *LINES, "```"),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_a_layout_gives_the_clean_result_in_training_and_for_new_cases(tmp_path, name):
    path, clean = write(tmp_path, LAYOUTS[name], name), build(clinic())
    assert_same(build(path), clean)
    np.testing.assert_array_equal(encode_cases(clean.schema, path), in_row_order(clean))


@pytest.mark.parametrize(
    "text",
    [
        "age,ward\n-,east\n50,west\n",
        "age,ward\nold,east\n50,west\n",
        "age,protein\n-,-\n50,+\n",
        "size,age\nsmall,50\nlarge,60\naverage,55\n",
        "operation,ward,age\ntotal,east,50\npartial,west,60\ntotal,,55\n",
    ],
)
def test_a_case_is_not_taken_for_units_or_a_total(tmp_path, text):
    assert len(read_table(write(tmp_path, text))) == text.count("\n") - 1


def test_a_lost_last_heading_is_not_taken_for_row_names(tmp_path):
    with pytest.raises(InputError, match=r"3 cells.*2"):
        read_table(write(tmp_path, "id,age\n1,50,a\n2,60,b\n"))


def test_arff_declares_codes_and_names_a_short_row(tmp_path):
    header = "@relation r\n@attribute stage {1,2,3}\n@attribute outcome {a,b}\n@data\n"
    rows = "".join(f"{row % 3 + 1},{'ab'[row % 2]}\n" for row in range(30))
    column = build(write(tmp_path, header + rows, "t.arff")).schema.columns[0]
    assert column.categories == ("1", "2", "3")
    with pytest.raises(InputError, match="row 35:"):
        build(write(tmp_path, header + rows + "1\n", "t.arff"))


@pytest.mark.parametrize("closing", ['5,2",1', '5,x,2"'])
def test_stray_quotes_that_swallow_rows_are_refused(tmp_path, closing):
    path = write(tmp_path, joined("a,b,c", "1,x,1", '2,"deep,1', "3,x,1", closing, "6,x,1"))
    with pytest.raises(InputError, match=r"row 3.*quote.*3 rows"):
        read_table(path)


def test_a_cell_may_hold_line_breaks(tmp_path):
    table = read_table(write(tmp_path, 'a,b,c\n1,"deep, red\nand\nwide",1\n'))
    assert table.text("b")[0] == "deep, red\nand\nwide"
    with pytest.raises(InputError, match=r"row 2.*quote"):
        read_table(write(tmp_path, 'a,b,c\n2,",1\n3,",1\n'))


def test_a_repeated_heading_matters_only_if_its_column_is_used(tmp_path):
    path = write(tmp_path, joined(f"note,{HEADER},Note", *(f"a,{line},b" for line in LINES)))
    clean = build(clinic())
    assert_same(build(path, ignore=["note"]), clean)
    np.testing.assert_array_equal(encode_cases(clean.schema, path), in_row_order(clean))
    with pytest.raises(InputError, match="1 and 8"):
        build(path)


@pytest.mark.parametrize("heading", ["White Cells", "white-cells", "WhiteCells", "white.cells"])
def test_a_name_may_be_written_as_words(heading):
    dataset = build(clinic().rename({"age": "white_cells"}))
    renamed = clinic().rename({"age": heading})
    np.testing.assert_array_equal(encode_cases(dataset.schema, renamed), in_row_order(dataset))
    assert heading not in notes(renamed, ignore=["white_cells"])


def test_names_that_differ_only_between_their_words_stay_apart():
    table = clinic().rename({"age": "a_b", "size µm": "a b"})
    dataset = build(table)
    np.testing.assert_array_equal(encode_cases(dataset.schema, table), in_row_order(dataset))
    with pytest.raises(InputError, match="'a_b'"):
        encode_cases(dataset.schema, table.drop("a_b"))


def test_tables_are_read_without_the_heavy_libraries(tmp_path):
    clinic().write_csv(tmp_path / "t.csv")
    clinic().write_parquet(tmp_path / "t.parquet")
    clinic().write_excel(tmp_path / "t.xlsx")
    script = """
import sys
sys.modules.update(dict.fromkeys(["torch", "pyarrow", "pandas", "sklearn", "scipy", "PIL"]))
from afa.reading.files.sources import read_table
assert "python_calamine" not in sys.modules
assert [len(read_table(path)) for path in sys.argv[1:]] == [40] * 3
"""
    subprocess.run([sys.executable, "-c", script, *tmp_path.iterdir()], check=True)
