"""Numbers that look like a code for a missing value, which the user has not declared."""

import re
import shlex

import numpy as np

from afa.reading.tables.spelling import listing, quote

_HIGH_CODE = re.compile(r"(9|9+[6-9]|88+|77+|666+)(\.9+)?")
_LOW_CODE = re.compile(r"-(1|[7-9]|9+[6-9]|88+|77+|666+|1000+)(\.9+)?")
_MOST_CODES = 5  # at one end of a column


def undeclared_code_warning(name: str, values: np.ndarray) -> str | None:
    """For numbers such as -99 or 999 that stand apart from the rest of their column."""
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    low = _leading_codes(distinct, _LOW_CODE)
    high = _leading_codes(distinct[::-1], _HIGH_CODE)
    rest = distinct[low : len(distinct) - high].astype(float)
    if len(rest) < 2:
        return None
    spread = rest[-1] - rest[0]
    heaped = counts >= max(4, 4 * np.median(counts))
    codes = [
        distinct[index]
        for index in range(low)
        if rest[0] - distinct[index] > 2 * spread
        or (rest[0] >= 0 and (distinct[index] < -1 or len(rest) > 5))
    ]
    highest = rest[-1]
    for index in range(len(distinct) - high, len(distinct)):
        gap, code = distinct[index] - highest, distinct[index]
        if code < 10:
            apart = gap >= 3 and gap > spread / 2 and (rest == rest.round()).all()
        else:
            apart = gap > spread / 2 or (heaped[index] and gap > max(2, spread / 12))
        if apart:
            codes.append(code)
        else:
            highest = code
    # A code may also lie among real values, as 999 does among platelet counts.
    for index in np.flatnonzero(heaped & np.isin(distinct, (-9999, -999, -99, 999, 9999))).tolist():
        around = np.sort(counts[max(index - 10, 0) : index + 11])
        if distinct[index] not in codes and counts[index] >= 3 * around[-2]:
            codes.append(distinct[index])
    if not codes:
        return None
    written = [_written(code) for code in codes]
    flags = " ".join(shlex.quote(f"{name}={code}") for code in written)
    return (
        f"Warning: in {quote(name)}, {listing(written)} may be a code for a missing value "
        f"({counts[np.isin(distinct, codes)].sum():,} cells), but is read as a measurement. If it "
        f"is a code, add --missing {flags}"
    )


def _leading_codes(distinct: np.ndarray, pattern: re.Pattern[str]) -> int:
    like_codes = [bool(pattern.fullmatch(_written(value))) for value in distinct[:_MOST_CODES]]
    return [*like_codes, False].index(False)


def _written(value: np.floating) -> str:
    return np.format_float_positional(value, trim="-")
