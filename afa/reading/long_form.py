"""Refusing a table that spreads each case over several rows."""

import re

import numpy as np
import polars as pl

from afa.core.errors import InputError
from afa.reading.cells.raw_table import RawTable
from afa.reading.cells.spelling import listing, quote
from afa.reading.splits.groups import FEWEST_IDS, Patients, find_patients, heading_words

MOST_LONG_COLUMNS, SAMPLE_ROWS = 40, 5000
# These are matched to `heading_words`.
_TEST = re.compile(
    r"\b(test|analyte|assay|parameter|item|lab|variable|measure(ment)?|component|loinc|concept"
    r"|observation|(bio)?marker)( ?(name|id|code|type))?$"
)
_RESULT = re.compile(r"\b(value|valuenum|result|wert|ergebnis|valeur)\b")
_ONE_ROW_EACH = "Pivot it to one row per case, with a column for each test"


def refuse_split_cases(table: RawTable, label: str, names: list[str]) -> None:
    """Refuse a table whose cases are spread over rows, only one of which has the label."""
    labelled = table.cells(label).is_not_null().to_numpy()
    forms = [name for name in names if name == "redcap_repeat_instrument"]
    if forms and table.cells(forms[0]).n_unique() > 1:
        raise table.error(
            forms[0],
            f"a repeating form spreads each patient over rows with different columns. "
            f"{_ONE_ROW_EACH}, or --ignore this column and the form's.",
        )
    if labelled.all() or not labelled.any():
        return
    filled = {name: table.cells(name).is_not_null().to_numpy() for name in names}
    lost = [name for name in names if filled[name].any() and not filled[name][labelled].any()]
    if lost and (patients := find_patients(table, skip=[label])):
        known = np.isin(patients.groups, patients.groups[labelled])
        if lost := [name for name in lost if known[filled[name]].mean() > 0.5]:
            raise InputError(
                f"{table.name} has {listing(lost)} only in rows without a label, though other rows "
                f"of the same {quote(patients.columns[0])} have one. {_ONE_ROW_EACH}, or --ignore "
                "those columns."
            )


def refuse_long_form(table: RawTable, names: list[str], patients: Patients | None) -> None:
    """Refuse a table in which one column names the test, and another holds every test's result."""
    if len(names) > MOST_LONG_COLUMNS:
        return
    frame = pl.DataFrame({name: table.cells(name).head(SAMPLE_ROWS) for name in names})
    numbers = frame.cast(pl.Float64, strict=False)
    results = [name for name in names if numbers[name].n_unique() > FEWEST_IDS]
    units = [name for name in names if re.search(r"\b(units?|uom|valueuom)$", heading_words(name))]
    for test in names:
        tests = frame[test].n_unique()
        named = bool(_TEST.search(heading_words(test)))
        if not 1 < tests <= len(frame) / 3 or not (named or numbers[test].count() == 0):
            continue
        within = False
        if patients is not None:
            own = pl.DataFrame({"who": patients.groups[:SAMPLE_ROWS], "test": frame[test]})
            within = own.n_unique() >= 1.5 * own["who"].n_unique()
        has_units = any(
            unit != test
            and frame[unit].n_unique() > 1
            and frame.n_unique([test, unit]) < 1.5 * tests
            for unit in units
        )
        for result in (name for name in results if name != test):
            signs = named + has_units + bool(_RESULT.search(heading_words(result))) + within
            # Different tests have different scales, so the test tells much of a result's rank.
            ranks = pl.DataFrame({"test": frame[test], "rank": numbers[result].rank()})
            explained = ranks.select(
                pl.col("rank").mean().over("test").var() / pl.col("rank").var()
            ).item()
            if signs + (explained > 0.5) + (within and len(results) == 1 and explained > 0.8) >= 3:
                raise InputError(
                    f"{table.name} has a row per result: {quote(test)} names the test, and "
                    f"{quote(result)} mixes the results of different tests. Give it as --results, "
                    "beside a table with one row per case. If each row is a case, give "
                    f"--allow {quote(result)}."
                )
