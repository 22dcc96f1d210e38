"""The same records, as different systems export them."""

import bz2
import gzip
import lzma
import zipfile

import polars as pl
import pytest

from afa.core.errors import InputError
from afa.reading.records import batches
from afa.reading.table_dataset import dataset_from_table
from tests.reading.records.samples import PRICES, assert_same_cases, hospital, note, read, row_of

CASES, RESULTS = hospital(40)
CODES = {"pulse": 220045, "sodium": 50983, "potassium": 50971, "lactate": 50813, "urine": 51506}
CODED = PRICES.with_columns(code=pl.col("column").replace_strict(CODES, default=None))
CODE = pl.col("test").replace_strict(CODES)
NUMBER = pl.col("value").cast(pl.Float64, strict=False)


@pytest.fixture(scope="module")
def plain():
    return read(CASES, RESULTS)[0]


@pytest.fixture(scope="module")
def unreported():
    return read(CASES, RESULTS.drop("reported"))[0]


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(batches, "BLOCK_CHARACTERS", 9000)
    monkeypatch.setattr(batches, "BATCH_ROWS", 300)


def as_text(table, form):
    return table.with_columns(pl.selectors.datetime().dt.strftime(form))


@pytest.mark.usefixtures("small_batches")
@pytest.mark.parametrize("form", ["csv", "gz", "bz2", "xz", "zip", "parquet", "pandas", "lazy"])
def test_every_container_is_read_in_batches(form, plain, tmp_path):
    text = RESULTS.with_columns(remark=pl.lit('two\nlines, and "quotes"')).write_csv().encode()
    source = tmp_path / f"results.{form}"
    if form == "zip":
        with zipfile.ZipFile(source, "w") as archive:
            archive.writestr("results.csv", text)
    elif form == "parquet":
        RESULTS.write_parquet(source)
    elif form in ("pandas", "lazy"):
        source = RESULTS.to_pandas() if form == "pandas" else RESULTS.lazy()
    else:
        packers = {"gz": gzip.compress, "bz2": bz2.compress, "xz": lzma.compress}
        source.write_bytes(packers.get(form, bytes)(text))
    assert_same_cases(read(CASES, source)[0], plain)


def test_a_folder_of_parts(plain, tmp_path):
    (tmp_path / "test=urine").mkdir()
    RESULTS.filter(test="urine").drop("test").write_parquet(tmp_path / "test=urine/0.parquet")
    others = RESULTS.filter(pl.col("test") != "urine")
    others[:300].write_csv(tmp_path / "a.csv")
    (tmp_path / "b.csv.gz").write_bytes(gzip.compress(others[300:].write_csv().encode()))
    (tmp_path / "_SUCCESS").touch()
    assert_same_cases(read(CASES, tmp_path)[0], plain)

    others.drop("reported").write_csv(tmp_path / "c.csv")
    with pytest.raises(InputError, match=r"c\.csv.*reported"):
        read(CASES, tmp_path)


@pytest.mark.usefixtures("small_batches")
@pytest.mark.parametrize("form", ["%d.%m.%Y %H:%M", "%m/%d/%y %I:%M %p", "%d%b%Y:%H:%M:%S"])
def test_a_spreadsheets_export(form, plain, tmp_path):
    results = as_text(RESULTS, form).with_columns(pl.col("value").str.replace(r"\.", ","))
    text = "Laboratory export\r\n\r\n" + results.write_csv(separator=";", line_terminator="\r\n")
    (path := tmp_path / "results.csv").write_text(text, encoding="utf_16", newline="")
    assert_same_cases(read(as_text(CASES, form), path)[0], plain)


def test_time_zones_are_reconciled_or_refused(plain):
    zoned = pl.selectors.datetime().dt.replace_time_zone("UTC")
    results = RESULTS.with_columns(zoned.dt.convert_time_zone("Asia/Kolkata"))
    for form in ("%Y-%m-%dT%H:%M:%S%:z", "%d.%m.%Y %H:%M %z"):
        assert_same_cases(read(CASES.with_columns(zoned), as_text(results, form))[0], plain)
    with pytest.raises(InputError, match="time zone"):
        read(CASES, results)


def test_mimic(plain):
    cases = CASES.rename(
        {"stay_id": "hadm_id", "admitted": "admittime", "discharged_at": "dischtime"}
    )
    results = RESULTS.select(
        subject_id=1,
        hadm_id=pl.col("stay_id").cast(pl.Float64),  # as pandas saves a column with gaps
        itemid=CODE,
        charttime="collected",
        storetime="reported",
        value=pl.when(NUMBER.is_null()).then("value").otherwise(pl.lit("___")),
        valuenum=NUMBER,
        valueuom="unit",
    )
    cases = cases.with_columns(subject_id=pl.col("hadm_id") + 100)
    assert_same_cases(read(cases, results, CODED)[0], plain)


def test_omop(unreported):
    cases = CASES.select(
        "age",
        "outcome",
        visit_occurrence_id="stay_id",
        visit_start_date=pl.col("admitted").dt.date(),
        visit_start_datetime="admitted",
        visit_end_date=pl.col("discharged_at").dt.date(),
    )
    results = RESULTS.select(
        visit_occurrence_id="stay_id",
        measurement_concept_id=CODE,
        measurement_date=pl.col("collected").dt.date(),
        measurement_datetime="collected",
        value_as_number=NUMBER,
        value_as_concept_id=pl.col("value").replace_strict({"clear": 41, "cloudy": 42}, default=0),
        unit_source_value="unit",
    )
    dataset, notes = read(cases, results, CODED)
    assert_same_cases(dataset, unreported)
    assert any(line.startswith("Warning") and "was reported" in line for line in notes)


def test_meds_with_several_cases_of_a_subject_and_results_without_a_time():
    cases = CASES.select("age", subject_id="stay_id", prediction_time="admitted", ill="outcome")
    later = cases[:1].with_columns(pl.col("prediction_time").dt.offset_by("2h"))
    _, results = hospital(40, first=[("lactate", 3, 25, 25)])
    results = results.select(
        subject_id="stay_id",
        time="collected",
        code=pl.format("LAB//{}//{}", CODE, pl.col("unit").fill_null("UNK")),
        numeric_value=NUMBER.cast(pl.Float32),
    )
    sexes = cases.select("subject_id", code=pl.format("SEX//{}", pl.col("subject_id") % 2 == 0))
    prices = pl.DataFrame(
        {"column": ["lactate", "SEX"], "price": [5, 0], "code": ["LAB//50813", ""]}
    )

    dataset, _ = read(
        pl.concat([later, cases]), pl.concat([results, sexes], how="diagonal"), prices, label="ill"
    )

    known = {"lactate (last)": "3", "lactate (hours ago)": "1", "SEX": "yes"}
    assert [row_of(dataset, row)[0] for row in (0, 1)] == [known, {"lactate": "3", "SEX": "yes"}]
    assert {test.name: test.unit for test in dataset.schema.records.tests}["lactate"] == "mmol/L"


def test_offsets_under_headings_that_are_named(plain):
    minutes = (pl.col("collected", "reported") - pl.col("admitted")).dt.total_minutes()
    results = RESULTS.join(CASES, on="stay_id").select("stay_id", "test", "value", minutes)
    results.columns = ["fall", "was", "wert", "t0", "t1"]
    cases = CASES.select("age", "outcome", nr=pl.format("00{}", "stay_id"), dauer=4)
    named = [
        "case=nr,fall",
        "test=was",
        "value=wert",
        "end=dauer in days",
        "reported=t1 in minutes",
    ]

    dataset, _ = read(cases, results, headings=[*named, "collected=t0 in minutes"])

    assert_same_cases(dataset, plain)
    with pytest.raises(InputError, match=r"'t0'.*plain numbers"):
        read(cases, results, headings=[*named, "collected=t0"])


def test_a_date_and_an_hour_in_two_columns(unreported):
    when = pl.col("collected").dt
    results = RESULTS.with_columns(Date=when.strftime("%Y-%m-%d"), Time=when.strftime("%H:%M"))
    assert_same_cases(read(CASES, results.drop("collected", "reported"))[0], unreported)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"results": RESULTS.rename({"reported": "befund"})}, "reported=befund"),
        ({"results": RESULTS.rename({"unit": "einheit"})}, "unit=einheit"),
        ({"cases": CASES.rename({"discharged_at": "left"})}, "end=left"),
        ({"results": RESULTS.with_columns(value=None)}, "value"),
        (
            {"cases": CASES.rename({"stay_id": "id"}), "results": RESULTS.with_row_index("id")},
            "case=",
        ),
        ({"results": RESULTS.rename({"test": "was"})}, "test=COLUMN"),
        ({"results": RESULTS.rename({"stay_id": "fall"})}, "case=COLUMN"),
        ({"results": RESULTS.with_columns(pl.col("stay_id") + 500)}, "stay_id"),
        ({"results": RESULTS.with_columns(test=CODE)}, "`code`"),
        ({"results": RESULTS[:0]}, "no rows"),
        ({"cases": CASES.drop("admitted")}, "--start"),
        ({"cases": pl.concat([CASES, CASES[:1]])}, "row 41"),
        ({"cases": CASES.with_columns(lactate=1)}, "'lactate'.*too"),
        ({"prices": None}, "price list"),
        ({"at": "noon"}, "--at"),
        ({"at": "30d"}, "ended"),
        ({"window": 0}, "--window"),
        ({"start": "begun"}, "begun"),
        ({"headings": {"moment": "collected"}}, "moment"),
        ({"headings": {"reported": "signed"}}, "signed"),
    ],
)
def test_what_cannot_be_read_is_refused_with_its_cause(change, cause):
    with pytest.raises(InputError, match=cause):
        read(**{"cases": CASES, "results": RESULTS} | change)


def test_a_role_can_be_said_to_have_no_column(unreported):
    cases = CASES.rename({"discharged_at": "contacted"}).with_columns(died=0)
    results = RESULTS.rename({"reported": "exported"}).with_columns(unit="stay_id")
    dataset, _ = read(cases, results, headings=["reported=", "unit=", "end="])
    assert_same_cases(dataset, unreported)


def test_a_visits_number_that_restarts_with_each_patient_links_nothing(plain):
    cases, results = (
        table.rename({"stay_id": "patient_id"}).with_columns(visit=1) for table in (CASES, RESULTS)
    )
    assert_same_cases(read(cases, results)[0], plain)


def test_offsets_cannot_tell_a_patients_cases_apart():
    cases = CASES.with_columns(pl.col("stay_id") // 2)
    with pytest.raises(InputError, match="several cases"):
        read(cases, RESULTS.drop("reported").with_columns(collected=pl.lit("26:30")))


def test_a_misspelt_test_is_pointed_out():
    notes = read(CASES, RESULTS.with_columns(pl.col("test").replace("lactate", "Lactat")))[1]
    assert "'Lactat'" in note(notes, "Warning: 'lactate'")


def test_a_decision_time_needs_results():
    with pytest.raises(InputError, match=r"`at`.*--results"):
        dataset_from_table(CASES, "outcome", at="24h")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("3,lactate,1,5,mmol/L,2024-01-03 01:00,2024-01-03 02:00", "row 502"),
        ("3,lactate,mmol/L,2024-01-03 01:00,2024-01-03 02:00", "row 502"),
        ("3,lactate,1.5,mmol/L,yesterday,2024-01-03 02:00", "'collected', row 502"),
    ],
)
def test_a_faulty_row_is_named(line, cause, tmp_path):
    (path := tmp_path / "results.csv").write_text(f"{RESULTS[:500].write_csv()}{line}\n")
    with pytest.raises(InputError, match=cause):
        read(CASES, path)


def test_a_download_that_broke_off_is_refused(tmp_path):
    (path := tmp_path / "r.csv.gz").write_bytes(gzip.compress(RESULTS.write_csv().encode())[:-99])
    with pytest.raises(InputError, match="damaged"):
        read(CASES, path)
