"""Telling what kind of column some cells make, and which of them are one category."""

import re
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import replace

import numpy as np
import polars as pl

from afa.core.layouts import SECOND_OF_PAIR, Column, ColumnKind, Notation, NumberForm
from afa.reading.cells.dates import date_notation, is_clock, is_date
from afa.reading.cells.measurements import (
    are_measurements,
    are_quantities,
    bare_numbers,
    has_words,
    is_limit,
    is_pair,
    measured_cells,
    shared_unit,
    split_units,
)
from afa.reading.cells.numbers import is_number, number_notation
from afa.reading.cells.raw_table import MAX_CATEGORIES, RawTable
from afa.reading.cells.spelling import (
    OPPOSITES,
    YES_NO,
    find_categories,
    meaning_key,
    name_key,
    quote,
    tidy,
    tidy_value,
    value_key,
)

FEW_VALUES = 10
_ALLELE_PAIRS = re.compile(r"(?:([a-z])/?\1)+")
_DIAGNOSIS = re.compile(r"[A-Z]?\d{3}[.,]\d*[1-9]")
_ZERO_PADDED = r"^0[0-9]+(?:\.[0-9]+)?$"
_ICD_9 = r"^(?:[0-9]{3}|V[0-9]{2}|E[0-9]{3})\.?[0-9]{0,2}$"
_CODE_WORD = re.compile(r"(?i)icd|code|zip|diag|(^|[\W_])(dx|drg|cpt|plz|ndc|ops)($|[\W_\d])")
# Stricter, as it is the only evidence: not age_at_diagnosis, ldh_dx or days_to_code.
_CODE_NAME = re.compile(
    r"(?i)^(?!.*[\W_](at|to|since|from|per)[\W_])(.*(code|concept[\W_]?id)"
    r"|(.*[\W_])?(icd[\W_]?(9|10).*|icd|drg|cpt|zip|plz|ndc|snomed.*|loinc)"
    r"|((pri|sec|main|adm|dis)[a-z]*[\W_]?)?(dx|diag[a-z]*|procedure))[\W_\d]*$"
)


def describe(table: RawTable, name: str, given: ColumnKind | None) -> list[Column]:
    """The column that a heading makes, or the two of a pair; as yet without categories."""
    kind = given or guess_kind(table, name)
    column = Column(name, kind, missing=table.missing.get(name, ()), notation=Notation())
    if kind in ("categorical", "yes_no"):
        return [column]
    cells = measured_cells(table, name)
    if kind == "date":
        return [replace(column, notation=date_notation(table, name, cells))]
    form = guess_form(cells)
    if form == "plain":
        marks = number_notation(table, name, bare_numbers(split_units(cells)[0]))
        notation = replace(marks, nd_is_missing=False)
        return [replace(column, notation=notation, unit=shared_unit(cells))]
    if form == "hours":
        return [replace(column, form=form)]
    if table.find(second := name + SECOND_OF_PAIR) != name:
        raise table.error(second, f"that name is needed for {quote(name)}. Rename this column.")
    return [replace(column, form=form), replace(column, name=second, form="second_of_pair")]


def guess_kind(table: RawTable, name: str) -> ColumnKind:
    """A column of numbers with a typo is still numeric, so that reading it names the typo."""
    cells = measured_cells(table, name).drop_nulls()
    if name in table.categorical or _are_codes(name, cells):
        return "categorical"
    if not has_words(cells):
        graded = cells.dtype == pl.String and (table.cells(name) == "-").any()  # as -, +1, +2
        return "categorical" if graded else "numeric"
    if are_yes_or_no(cells):
        return "yes_no"
    if _are_numbers(cells) or guess_form(cells) != "plain":
        return "numeric"
    if is_date(cells).sum() > len(cells) / 2:
        return "date"
    if are_quantities(cells) and _are_numbers(split_units(cells)[0]):
        return "numeric"
    return "categorical"


def are_yes_or_no(cells: pl.Series) -> bool:
    keys = set(map(value_key, cells.unique().head(10 * len(YES_NO))))
    return keys <= YES_NO.keys() and keys != {"f"}  # "F" alone is more likely a sex


def guess_form(cells: pl.Series) -> NumberForm:
    """Of a numeric column's `measured_cells`."""
    cells = cells.drop_nulls()
    if not has_words(cells):
        return "plain"
    titres = cells.str.contains(r"^1:[0-9]+$").sum() > 0.9 * len(cells)
    if not titres and mostly(cells, is_clock(cells)):
        return "hours"
    pairs = is_pair(cells)
    if mostly(cells, pairs) and are_measurements(cells.filter(pairs)):
        return "first_of_pair"
    return "plain"


def _are_numbers(cells: pl.Series) -> bool:
    bare = bare_numbers(cells)
    numbers, limits = is_number(bare).fill_null(True), is_limit(cells)
    exact = cells.filter(numbers & ~limits).unique()
    # Bands (<65, >=65), and a count's top step (1, 2, >2), which would be stored as the 2.
    top_steps = bare.filter(cells.str.contains(r"^>\s*[0-9]$"))
    if exact.is_empty() or (len(exact) <= FEW_VALUES and top_steps.is_in(exact.implode()).any()):
        return False
    return mostly(cells, numbers)


def mostly(cells: pl.Series, fitting: pl.Series) -> bool:
    words = cells.filter(~fitting)
    distinct = cells.filter(fitting).n_unique()
    if distinct > FEW_VALUES:
        return distinct > words.n_unique()
    # A few codes beside a common word, as in 1, 2, 3, "more", are categories.
    return len(words) < max(2, len(cells) / 20) and len(words) < len(cells) / 2


def _are_codes(name: str, cells: pl.Series) -> bool:
    """Whether these filled cells name things with digits, and measure nothing."""
    if cells.dtype == pl.String and _are_padded_codes(name, cells):
        return True
    if len(distinct := cells.unique()) > 20 * MAX_CATEGORIES:
        return False
    distinct = distinct.cast(pl.String)
    if _CODE_NAME.search(name) and distinct.str.contains(r"^[0-9]{3}").sum() > len(distinct) / 2:
        return not is_date(distinct).any()
    if distinct.str.contains(_ICD_9).sum() > 0.9 * len(distinct):
        lettered = distinct.str.contains("^[VE]").any()
        # A measurement has a fixed number of decimals, or else no trailing zeros.
        uneven = all(distinct.str.contains(end).any() for end in (r"\.[0-9]0$", r"\.[0-9]$"))
        return lettered or (uneven and len(distinct) <= len(cells) / 2)
    if len(distinct) > min(MAX_CATEGORIES, len(cells) / 2):
        return False
    # Whole numbers that repeat, and that single precision would merge; but 20240131 is a date.
    numbers = distinct.cast(pl.Float64, strict=False).drop_nulls().to_numpy()
    long = numbers[(numbers > 2**24) & (numbers < 1e38) & ((numbers < 1.9e7) | (numbers > 2.1e7))]
    return bool((long == long.round()).all()) and len(np.unique(np.float32(long))) < len(long)


def _are_padded_codes(name: str, cells: pl.Series) -> bool:
    """Codes such as 0389, as opposed to measurements that an export has padded to one width."""
    padded = cells.filter(cells.str.starts_with("0"))
    padded = padded.filter(padded.str.contains(_ZERO_PADDED)).unique()
    if padded.is_empty() or is_date(cells).any():
        return False
    if _CODE_WORD.search(name):
        return True
    if not padded.str.contains(r"^[0-9]{3}").any():  # 01 to 12
        return False
    distinct = cells.unique()
    if padded.str.strip_chars_start("0").is_in(distinct.implode()).any():
        return len(padded) > 1 or (cells == padded[0]).sum() > 1  # one such cell is a slip
    numbers = distinct.cast(pl.Float64, strict=False).drop_nulls().to_numpy()
    # Measurements fill their range, or else hardly repeat.
    dense = len(numbers) > max(FEW_VALUES, (numbers.max() - numbers.min()) / 5)
    return not dense and len(distinct) <= len(cells) / 2


def categories_of(cells: pl.Series) -> dict[str, int]:
    """Each under its commonest spelling, in the order of those, with how many cells have it."""
    counted = cells.drop_nulls().cast(pl.String).rename("value").value_counts()
    values = counted["value"].to_list()
    written: Callable[[str], str] = tidy_value
    key = meaning_key(values)
    if _case_matters(values):
        key = tidy_value
    elif any(map(_DIAGNOSIS.fullmatch, values)):  # 250.0 is not 250.00
        written, key = tidy, name_key
    spellings: dict[str, Counter[str]] = {}
    for value, count in counted.iter_rows():
        spellings.setdefault(key(value), Counter())[written(value)] += count
    names = {k: max(sorted(seen), key=seen.__getitem__) for k, seen in spellings.items()}
    order = sorted(names, key=lambda k: (value_key(names[k]), k))
    return {names[k]: spellings[k].total() for k in order}


def with_categories(column: Column, cells: pl.Series) -> Column:
    if column.kind != "categorical":
        return column
    return replace(column, categories=tuple(categories_of(cells)))


def merges_spellings(cells: pl.Series, categories: Collection[str]) -> bool:
    return len(set(map(tidy_value, cells.drop_nulls().unique()))) > len(categories)


def indices(cells: pl.Series, names: tuple[str, ...]) -> np.ndarray:
    """[rows] float64: each cell's place in `names`, or NaN."""
    text = cells.cast(pl.String)
    found = find_categories(text.drop_nulls().unique(), names)
    if not found:
        return np.full(len(cells), np.nan)
    return text.replace_strict(found, default=None, return_dtype=pl.Float64).to_numpy()


def _case_matters(values: Collection[str]) -> bool:
    """As in genotypes: Aa beside AA, or cDE beside CDe. Male, male and MALE are one word."""
    spellings: dict[str, set[str]] = {}
    for value in values:
        spellings.setdefault(value_key(value), set()).add(tidy_value(value))
    for key, seen in spellings.items():
        if len(seen) < 2 or not key.replace("/", "").isalpha() or any(key in w for w in OPPOSITES):
            continue
        mixed = {text for text in seen if not (text.islower() or text.isupper())}
        if mixed and _ALLELE_PAIRS.fullmatch(key) and key != "ii":
            return True
        if sum(not text.istitle() for text in mixed) > 1 or (len(spellings) == 1 and len(key) < 3):
            return True
    return False
