import bz2
import gzip
import io
import lzma
import re
import uuid
import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter

from afa.core.errors import InputError
from afa.reading.cells import raw_table as limits
from afa.reading.cells.encoding import encode_value
from afa.reading.files.sources import is_table_folder, read_table
from tests.reading.tables.samples import assert_same, build, clinic, in_row_order, notes, write

CLEAN = clinic().write_csv()
SPELLINGS = {
    "tabs": clinic().write_csv(separator="\t"),
    "german": clinic().write_csv(separator=";", decimal_comma=True, date_format="%d.%m.%Y"),
    "quoted decimal commas": clinic().write_csv(decimal_comma=True),
    "american dates": clinic().write_csv(date_format="%-m/%-d/%Y"),
    "sas dates": clinic().write_csv(date_format="%d%b%Y"),
    "sas times": clinic().write_csv(date_format="%d%b%Y:08:30:00"),
    "month names": clinic().write_csv(date_format="%d %b %Y"),
    "all quoted, with a mark": "\ufeff" + clinic().write_csv(quote_style="always"),
    "windows lines": CLEAN.replace("\n", "\r\n"),
    "old mac lines": CLEAN.replace("\n", "\r"),
    "title": "Outcome\nExported:,2024\n\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n,,,,,\n\n  \n", 3),
    "separator hint": "sep=;\n" + clinic().write_csv(separator=";"),
    "trailing separators": CLEAN.replace("\n", ",,\n"),
    "no last line end": CLEAN.rstrip(),
    "spaces": CLEAN.replace(",", ", ").replace("north,  ", "north, "),
    "letter case": CLEAN.replace("east", "EAST", 1).replace("well", "Well", 1).replace("yes", "Y"),
    **{
        marker: clinic().write_csv(null_value=marker)
        for marker in ("NA", "?", "-", "unknown", "#DIV/0!", "Not recorded")
    },
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_spelling_gives_the_clean_result(tmp_path, spelling):
    assert_same(build(write(tmp_path, SPELLINGS[spelling])), build(clinic()))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("heading", ["dose ±", "Größe", "µg/L °C", "œdème", "años", "kg/m²"])
def test_western_encodings(tmp_path, encoding, heading):
    path = write(tmp_path, CLEAN.replace("age", heading), encoding=encoding)
    assert read_table(path).columns[0] == heading
    assert ("read as cp1252" in notes(path)) == (encoding == "cp1252")


@pytest.mark.parametrize("words", ["città sì", "infecção crònic", "højde blåbær", "hæð sjúklings"])
def test_other_western_languages_need_no_encoding(tmp_path, words):
    path = write(tmp_path, CLEAN.replace("age", words), encoding="cp1252")
    assert read_table(path).columns[0] == words


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("words", ["µg/L ≥60", "°C €5", "SpO₂ β-hCG", "血压 年龄", "возраст ✓"])
def test_short_unicode_files_full_of_symbols(tmp_path, encoding, words):
    first, second = words.split()
    path = write(tmp_path, f"{first},price\n{second},5\n{first},12\n", encoding=encoding)
    assert read_table(path).text(first).to_list() == [second, first]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252"])
@pytest.mark.parametrize("words", ["5€ 3€", "décédé guéri", "µg/L °C", "£5 £12", "mäßig übel"])
@pytest.mark.parametrize("rows", [2, 60])
def test_short_western_files(tmp_path, encoding, words, rows):
    cells = words.split() * (rows // 2)
    text = "column;price\n" + "".join(f"white cells {n};{cell}\n" for n, cell in enumerate(cells))
    assert read_table(write(tmp_path, text, encoding=encoding)).text("price").to_list() == cells


@pytest.mark.parametrize(
    ("encoding", "word"),
    [
        ("cp1251", "кашель"),
        ("gbk", "尿蛋白"),
        ("euc_kr", "여성"),
        ("cp1250", "ciężki"),
    ],
)
def test_other_encodings_must_be_named(tmp_path, encoding, word):
    text = "age,sign,outcome\n" + f"50,{word},ill\n" * 30
    path = write(tmp_path, text, encoding=encoding)
    frame = pl.DataFrame({"sign": [word.encode(encoding)] * 30})
    marked = write(tmp_path, text, "marked.csv", "utf-8-sig")
    for source in (path, frame):
        with pytest.raises(InputError, match="--encoding"):
            read_table(source).text("sign")
    for source in (path, frame, marked):
        assert read_table(source, encoding=encoding).text("sign")[0] == word
    for wrong in ("ascii", "utf-16", "klingon", "hex"):
        with pytest.raises(InputError, match="--encoding"):
            read_table(path, encoding=wrong)


def pack(path, content):
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr(f"export/{path.stem}", content)
            archive.writestr(f"__MACOSX/export/._{path.stem}", "x")
            archive.writestr("README.txt", "About the study")
    else:
        path.write_bytes({".gz": gzip, ".bz2": bz2, ".xz": lzma}[path.suffix].compress(content))
    return path


@pytest.mark.parametrize("suffix", ["gz", "bz2", "xz", "zip"])
def test_a_packed_table_is_read_within_the_size_limit(tmp_path, monkeypatch, suffix):
    clinic().write_excel(workbook := io.BytesIO())
    for kind, content in (("xlsx", workbook.getvalue()), ("csv", CLEAN.encode())):
        path = pack(tmp_path / f"t.{kind}.{suffix}", content)
        assert_same(build(path), build(clinic()))
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(InputError, match="damaged"):
        read_table(path)
    monkeypatch.setattr("afa.reading.files.sources.MAX_FILE_BYTES", 5000)
    with pytest.raises(InputError, match="unpacked"):
        read_table(pack(path, b"a,b\n" + b"1,2\n" * 5000))


def test_a_table_is_read_under_a_misleading_name(tmp_path):
    clinic().write_parquet(parquet := tmp_path / "t.parquet.gzip")
    text = write(tmp_path, SPELLINGS["tabs"], "t.xls")
    for path in (parquet, text, pack(tmp_path / "t.txt.zip", CLEAN)):
        assert_same(build(path), build(clinic()))


def test_an_archive_of_two_tables_is_refused(tmp_path):
    with zipfile.ZipFile(pack(tmp_path / "a.csv.zip", CLEAN), "a") as archive:
        archive.writestr("b.csv", CLEAN)
    with pytest.raises(InputError, match=r"a\.csv.*b\.csv"):
        read_table(tmp_path / "a.csv.zip")


def test_a_folder_of_parquet_parts_has_its_partitions_as_columns(tmp_path):
    folder = tmp_path / "run=7" / "t.parquet"
    frame = clinic().with_columns(year=2020 + pl.int_range(40) % 2, row=pl.int_range(40))
    frame = frame.with_columns(frame["ward"].scatter(0, None))
    frame.to_pandas().to_parquet(folder, partition_cols=["ward", "year"])
    (folder / "_SUCCESS").touch()
    (folder / ".part-0.parquet.crc").write_text("x")
    read = pl.DataFrame(dict(read_table(folder).stored))
    assert read.sort("row").select("ward", "year").equals(frame.select("ward", "year"))
    assert set(read.columns) == set(frame.columns)
    frame.select("age").write_parquet(folder / "other.parquet")
    with pytest.raises(InputError, match=r"other\.parquet.*'outcome'"):
        read_table(folder)
    (folder / "scan.png").touch()
    assert not is_table_folder(folder)


def test_text_as_bytes(tmp_path):
    frame = clinic().with_columns(pl.col("ward", "outcome").cast(pl.Binary))
    frame.write_parquet(tmp_path / "t.parquet")
    mixed = frame.to_pandas()
    mixed.loc[mixed["outcome"] == b"ill", "outcome"] = "ill"
    for source in (frame, mixed, tmp_path / "t.parquet"):
        assert_same(build(source), build(clinic()))


@pytest.mark.parametrize("last", [1.025, 1.03])
def test_a_frames_true_numbers_have_no_thousands_separator(last):
    frame = pd.DataFrame(
        {"density": [1.005, 1.015] * 19 + [last, "1,02"], "outcome": list(clinic()["outcome"])}
    )
    expected = np.float32([1.015, last, 1.02])
    np.testing.assert_array_equal(in_row_order(build(frame))[-3:, 0], expected)


def test_a_measurement_with_a_labelled_code_stays_numeric():
    frame = pd.DataFrame({"age": [999, *range(41, 80)], "outcome": list(clinic()["outcome"])})
    frame.to_stata(file := io.BytesIO(), write_index=False, value_labels={"age": {999: "Refused"}})
    values = in_row_order(build(pd.read_stata(io.BytesIO(file.getvalue()))))
    np.testing.assert_array_equal(values[:3, 0], [np.nan, 41, 42])


def test_the_named_levels_of_an_index_are_columns():
    frame = pd.DataFrame({"patient": [7, 7, 8], "visit": ["a", "b", "a"], "age": [50, 51, 60]})
    table = read_table(frame.set_index(["patient", "visit"], append=True))
    assert table.index_columns == ("patient", "visit")
    assert {name: table.cells(name).to_list() for name in table.columns} == frame.to_dict("list")
    assert read_table(frame.set_index("patient", drop=False)).columns == list(frame)


def test_every_format_gives_the_same_result(tmp_path):
    clinic().write_parquet(tmp_path / "t.parquet")
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as workbook:
        workbook.add_worksheet("Read me").write("A1", "About this study")
        sheet = workbook.add_worksheet("Patients")
        sheet.write("B2", "Patients of 2024")
        clinic().write_excel(workbook, sheet, position="B4")
    clinic().to_pandas().sample(frac=1).sort_index().to_parquet(tmp_path / "pandas.parquet")
    for source in (*tmp_path.iterdir(), clinic().to_pandas(), clinic().lazy()):
        assert_same(build(source), build(clinic()))


def test_a_workbook_keeps_small_numbers_and_words_that_look_missing(tmp_path):
    doses = [1.5e-12, 0.1234567, "NA", 3, 4] * 8
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as workbook:
        sheet = workbook.add_worksheet()
        sheet.write_column("A1", ["dose", *doses])
        sheet.write_column("B1", ["pain", *["None", "Mild"] * 20])
        sheet.write_column("C1", ["outcome", *clinic()["outcome"]])
    dataset = build(tmp_path / "t.xlsx")
    expected = np.float32([1.5e-12, 0.1234567, np.nan])
    np.testing.assert_array_equal(in_row_order(dataset)[:3, 0], expected)
    assert dataset.schema.columns[1].categories == ("Mild", "None")


def test_a_workbook_names_the_row_that_the_user_sees(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as workbook:
        sheet = workbook.add_worksheet()
        sheet.write_column("A3", ["age", *range(10), "old", *range(29)])
        sheet.write_column("B3", ["outcome", *clinic()["outcome"]])
    with pytest.raises(InputError, match="column 'age', row 14: 'old'"):
        build(tmp_path / "t.xlsx")


def test_a_stray_far_cell_is_refused_before_loading(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as workbook:
        sheet = workbook.add_worksheet()
        sheet.write("A1", "age")
        sheet.write("XFD3", "x")
    with pytest.raises(InputError, match="XFD3"):
        read_table(tmp_path / "t.xlsx")


def test_pandas_columns_of_mixed_objects_and_categories():
    frame = clinic().to_pandas()
    frame["mixed"] = [1, "2.5", None, "?"] * 10
    frame["stage"] = frame["age"].gt(50).astype(int).astype("category")
    dataset = build(frame)
    np.testing.assert_array_equal(in_row_order(dataset)[:4, -2], [1, 2.5, np.nan, np.nan])
    assert dataset.schema.columns[-1].categories == ("0", "1")


def test_pandas_intervals_periods_and_uuids_are_text():
    frame = clinic().to_pandas()
    frame["id"] = [uuid.UUID(int=row) for row in range(40)]
    frame["month"] = pd.PeriodIndex(["2024-01", "2024-02"] * 20, freq="M")
    frame["band"] = pd.cut(frame["age"], [0, 50, 100])
    month, band = build(frame).schema.columns[-2:]
    assert month.categories == ("2024-01", "2024-02")
    assert encode_value(band, pd.Interval(50, 100)) == 1
    assert "split by 'id'" in notes(frame)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("t.csv", "", "is empty"),
        ("t.csv", "a,b\n\n", "no rows"),
        ("t.csv", "a,b, A\n1,2,3\n", "1 and 3.*'A'"),
        ("t.csv", "a,b\n1,2\n\n1,2,3\n", "row 4.*3 cells"),
        ("t.csv", 'a,b\n1,2\n1,"x\n3,4\n', "row 3.*quote"),
        ("t.csv", 'a,b\n1,"x\n' + "3,4\n" * 40_000, "row 2.*quote"),
        ("t.xlsx", "a,b\n1,2\n", "workbook"),
        ("t.parquet", "a,b\n1,2\n", "Parquet"),
        ("t.json", "{}", "CSV"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_files_are_named(tmp_path, name, text, message):
    path = write(tmp_path, text, name)
    with pytest.raises(InputError, match=f"{re.escape(str(path))}.*{message}"):
        read_table(path)


def test_what_is_no_table_is_refused(tmp_path):
    (tmp_path / "noise.csv").write_bytes(np.random.default_rng(0).bytes(5000))
    for source in (
        tmp_path / "absent.csv",
        tmp_path / "noise.csv",
        tmp_path,
        np.ones((2, 2)),
        None,
    ):
        with pytest.raises(InputError):
            read_table(source)


def test_what_is_skipped_is_reported(tmp_path):
    text = "Title\n" + clinic().with_row_index("").write_csv()
    said = notes(write(tmp_path, text))
    assert "the header is in row 2" in said
    assert re.search("column 1 of .* has no heading", said)


def test_a_lost_cell_is_refused_but_a_writer_may_leave_off_empty_ones(tmp_path):
    with pytest.raises(InputError, match=r"row 3.*fewer cells"):
        read_table(write(tmp_path, "a,b,c\n1,2,3\n4,6\n7,8,9\n"))
    table = read_table(write(tmp_path, "a,b,c\n1,2,3\n4,5\n7,8\n"))
    assert table.text("c").to_list() == ["3", None, None]


@pytest.mark.parametrize("limit", ["MAX_ROWS", "MAX_COLUMNS", "MAX_CELLS"])
def test_limits_hold_for_every_format(tmp_path, monkeypatch, limit):
    monkeypatch.setattr(limits, limit, 5)
    clinic().write_csv(tmp_path / "t.csv")
    clinic().write_parquet(tmp_path / "t.parquet")
    clinic().write_excel(tmp_path / "t.xlsx")
    for source in (*tmp_path.iterdir(), clinic()):
        with pytest.raises(InputError, match="more than 5"):
            read_table(source)


def test_a_long_file_keeps_its_rows_across_chunks(tmp_path, monkeypatch):
    monkeypatch.setattr("afa.reading.files.delimited.CELLS_PER_CHUNK", 1)
    frame = pl.DataFrame({"a": range(1300), "b": range(1300, 2600)}).cast(pl.String)
    table = read_table(write(tmp_path, frame.write_csv()))
    assert table.text("b").to_list() == frame["b"].to_list()
    assert table.rows[-1] == 1301
