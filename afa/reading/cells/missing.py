"""Cells that stand for no value: common markers, codes for why there is none, and the user's."""

import re
from collections.abc import Iterable

import polars as pl

from afa.reading.cells.spelling import MISSING, MISSING_UNLESS_CATEGORY, YES_NO, tidy_value

DASHES = ("-", "–", "—", "−")
NOT_MEASURED = MISSING_UNLESS_CATEGORY | {"-", "na"}
# Stata's and SAS's .a to .z, HL7's null flavours, and what laboratories and forms write.
NO_RESULT = (
    r"(?i)^(?:\.[a-z_]|nask|asku|unk|ni|nav|navu|msk|n[./]? ?[dkr]\.?|n\.a|k\. ?a\.?|dk|qns|tnp"
    r"|pending|refused|declined|cancell?ed|ha?emoly[sz]ed|clotted|insufficient(?: sample)?"
    r"|no (?:data|result|sample|answer)|not (?:asked|known|applicable|assessed|performed)"
    r"|don['’]?t know)$"
)
_GRADE = r"^(?:\(?\++\)?|[1-4] ?\+|\+ ?[1-4]|\+/?-|±)$"
_WORD_GRADE = r"(?i)^(?:trace|pos(?:itive)?)$"
# Beside these, NA is sodium, North America, Namibia, neuraminidase or a nursing assistant.
_PEERS_OF_NA = ("K", "CL", "EU", "APAC", "EMEA", "LATAM", "ZA", "HA", "RN")
# These have other meanings too, so they count only where the column has little else.
_LIKELY_PEERS = (*_PEERS_OF_NA, "SA", "AF", "AS", "OC", "AN", "LA", "ME", "CA", "MG")
_PLAIN_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?")


def without_markers(text: pl.Series, results: Iterable[str] | None = None) -> pl.Series:
    """Null in place of `MISSING`, but for `results`: by default, those that `text` shows to be."""
    results = set(_markers_as_results(text) if results is None else results)
    if "-" in results:
        text = text.replace(DASHES[1:], "-")
    cells = without(text, MISSING)
    kept = [result for result in results if result.casefold() in MISSING]
    return text.zip_with(text.is_in(kept).fill_null(False), cells) if kept else cells


def _markers_as_results(text: pl.Series) -> list[str]:
    results = ["-"] if dash_is_result(text) else []
    if not text.is_in(("Na", "NA", "na")).any():
        return results
    others = without(text.unique(), MISSING).drop_nulls()
    words = others.filter(~others.str.to_lowercase().is_in(list(YES_NO)))
    if not words.str.contains(r"^\p{L}").any():
        return results
    if (text == "Na").any():  # no program writes that for a missing value
        return [*results, "Na"]
    continents = others.str.contains("(?i)^(?:europe|asia)").any()
    if continents and not others.str.contains(r"(?i)^(?:n\S* ?)?america|^usa?$").any():
        return [*results, "NA"]  # North America has no other name here
    # R writes NA for every missing value, so beside empty cells it is a code like the others.
    codes = others.str.contains(r"^[A-Z][A-Z0-9]{0,4}$").sum() > len(others) / 2
    alike = text.has_nulls() and words.str.contains(r"^[A-Z]{2}$").all()
    if codes and (alike or others.is_in(_PEERS_OF_NA).any()):
        return [*results, "NA"]
    peers = others.str.to_uppercase().is_in(_LIKELY_PEERS).sum()
    return [*results, "NA", "na"] if peers > max(1, 2 * len(others) / 3) else results


def dash_is_result(text: pl.Series) -> bool:
    dashes = text.is_in(DASHES)
    if not dashes.any():
        return False
    others = text.filter(~dashes)
    if (others == "+").any():
        return True
    # In 0, 1, 2, 3+ or in -1, +1 the plus grades nothing, and a dash is an empty cell.
    counts = (
        others.str.contains(r"^[+-]?[0-9.,]*[1-9][0-9.,]*$") & ~others.str.contains(_GRADE)
    ).any()
    return not counts and bool(others.str.contains(f"{_GRADE}|{_WORD_GRADE}").any())


def without(cells: pl.Series, words: Iterable[str]) -> pl.Series:
    """`cells` with null in place of `words`, in any letter case."""
    return without_matches(cells, f"(?i)^(?:{'|'.join(map(pl.escape_regex, sorted(words)))})$")


def without_matches(cells: pl.Series, pattern: str) -> pl.Series:
    return blank(cells, cells.str.contains(pattern)) if cells.dtype == pl.String else cells


def without_codes(cells: pl.Series, codes: tuple[str, ...]) -> pl.Series:
    """Null in place of the user's codes. The code 999 is also 999.0 and 999,00."""
    if not codes:
        return cells
    if cells.dtype.is_numeric():
        numbers = pl.Series(numeric_codes(codes), dtype=pl.Float64)
        # Rounded alike, so that the code 99.9 matches a single-precision cell.
        numbers = numbers.cast(cells.dtype if cells.dtype.is_float() else pl.Float64)
        return blank(cells, cells.cast(numbers.dtype).is_in(numbers.implode()))
    return without_matches(cells, f"(?i)^(?:{'|'.join(map(_code_pattern, codes))})$")


def numeric_codes(codes: Iterable[str]) -> list[float]:
    return [float(code) for code in codes if _PLAIN_NUMBER.fullmatch(code)]


def tidy_code(code: object) -> str:
    text = tidy_value(code).replace("−", "-")
    return re.sub(r"^(-?\d+),(\d\d?)$", r"\1.\2", text)


def blank(cells: pl.Series, unwanted: pl.Series) -> pl.Series:
    return cells.set(unwanted.fill_null(False), None) if unwanted.any() else cells


def _code_pattern(code: str) -> str:
    if not _PLAIN_NUMBER.fullmatch(code):
        return pl.escape_regex(code)
    whole, _, fraction = code.replace("-", "[-−]").removeprefix("+").partition(".")
    fraction = fraction.rstrip("0")
    return f"{whole}[.,]{fraction}0*" if fraction else f"{whole}(?:[.,]0{{0,2}})?"
