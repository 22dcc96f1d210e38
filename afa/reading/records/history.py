"""One test's results for all cases, reduced as they stream by to what each decision may use."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import polars as pl

from afa.core.errors import InputError
from afa.core.records import RecordedTest
from afa.reading.cells.kinds import FEW_VALUES
from afa.reading.cells.missing import DASHES, numeric_codes, without_codes
from afa.reading.cells.spelling import quote
from afa.reading.records.units import conversion, names_a_unit

# A test's results are text if more than this share are words: with few numbers, and with many.
WORDS_AMONG_GRADES, WORDS_AMONG_NUMBERS = 0.05, 0.9


@dataclass(frozen=True)
class Decisions:
    """Times are in seconds from a case's start. A row is a case at one of its decision times."""

    at: np.ndarray  # [times]
    window: float
    rows: np.ndarray  # [cases, times]: the row, or -1 if the case had ended

    @property
    def count(self) -> int:
        return int(self.rows.max()) + 1

    @property
    def horizons(self) -> np.ndarray:
        """[cases]: when the last window closes."""
        return np.where(self.rows >= 0, self.at + self.window, -np.inf).max(axis=1)


class Greatest:
    """For each row, the result with the greatest keys so far. Their order in the file is no key."""

    def __init__(self, rows: int) -> None:
        self.keys = np.full((3, rows), -np.inf)  # two of time, then the value

    def add(self, rows: np.ndarray, keys: list[np.ndarray]) -> None:
        for level, greatest in enumerate(self.keys):
            before = greatest[rows]
            np.maximum.at(greatest, rows, keys[level])
            now = greatest[rows]
            self.keys[level + 1 :, rows[now > before]] = -np.inf
            rows, keys = rows[keys[level] == now], [key[keys[level] == now] for key in keys]


class History:
    """`add` is given no result that was reported after its case's last window."""

    def __init__(self, test: RecordedTest, decisions: Decisions) -> None:
        self.test, self._decisions = test, decisions
        self.counts: Counter[str] = Counter()
        self.units: dict[str, tuple[float, float]] = {}  # those met, each with its conversion
        self.unit = test.unit
        self._greatest: dict[tuple[str, bool], Greatest] = {}  # by use, and whether of words
        self._words: dict[float, str] = {}
        self._numbers: set[float] = set()  # until there are more than a few
        self._orders = [pl.DataFrame(schema={"row": pl.Int32, "collected": pl.Float64})]

    def add(self, results: pl.DataFrame, source: str) -> None:
        """`results` has `case`, `collected`, `reported`, and the columns of `read_values`."""
        case, collected, reported = (
            results[name].to_numpy() for name in ("case", "collected", "reported")
        )
        numbers, words = self._read_numbers(results, source), self._read_words(results)
        ordered = ~results["called_off"].to_numpy()
        for time, at in enumerate(self._decisions.at):
            rows = self._decisions.rows[case, time]
            known = (rows >= 0) & (reported <= at)
            timely = (rows >= 0) & ~known & (reported <= at + self._decisions.window)
            bought = timely & (collected >= at)
            self.counts["pending"] += int((timely & ~bought).sum())
            # Of one sample's results the last report counts, as it corrects the others.
            for use, chosen, first in (("known", known, collected), ("bought", bought, -collected)):
                for are_words, values in enumerate((numbers, words)):
                    if (own := chosen & ~np.isnan(values)).any():
                        keys = [first[own], reported[own], values[own]]
                        self._kept(use, bool(are_words)).add(rows[own], keys)
            billed = bought & ordered
            orders = {"row": rows[billed].astype(np.int32), "collected": collected[billed]}
            self._orders.append(pl.DataFrame(orders))

    def _kept(self, use: str, words: bool) -> Greatest:
        if (use, words) not in self._greatest:
            self._greatest[use, words] = Greatest(self._decisions.count)
        return self._greatest[use, words]

    def _read_numbers(self, results: pl.DataFrame, source: str) -> np.ndarray:
        numbers, units = results["number"].to_numpy().copy(), results["unit"]
        coded = np.isin(numbers, numeric_codes(self.test.missing))
        numbers[coded] = np.nan
        units = units.set(pl.Series(coded), None) if coded.any() else units
        for unit in filter(names_a_unit, units.unique(maintain_order=True)):
            own = (units == unit).fill_null(False).to_numpy()
            if unit not in self.units:
                self.units[unit] = self._conversion(unit, source)
            if (found := self.units[unit]) != (1, 0):
                numbers[own] = numbers[own] * found[0] + found[1]
                self.counts["converted"] += int(own.sum())
            self.counts["with unit"] += int(own.sum())
        real = numbers[~np.isnan(numbers)]
        self.counts.update(numbers=len(real), coded=int(coded.sum()))
        if len(self._numbers) <= FEW_VALUES:
            self._numbers.update(np.unique(real)[: FEW_VALUES + 1].tolist())
        return numbers

    def _conversion(self, unit: str, source: str) -> tuple[float, float]:
        """Only the price list chooses between two units, so that no result has a say."""
        self.unit = self.unit or unit
        found = conversion(unit, self.unit, self.test.equals)
        if found is not None and np.allclose(found, (1, 0), rtol=1e-9, atol=0):
            return 1, 0
        if found is not None and self.test.unit:
            return found
        fix = f"{quote(self.unit)}, and the other is converted"
        if found is None:
            fix = f"{quote(f'{self.unit} = N {unit}')}, with the number N that converts them"
        raise InputError(
            f"{source}: {quote(self.test.name)} has the two units {quote(self.unit)} and "
            f"{quote(unit)}. Convert its results; or, when training, write in the price list's "
            f"column `unit` {fix}."
        )

    def refuse_missing_units(self, source: str) -> None:
        """Once all results have been added."""
        if len(set(self.units.values())) > 1 and self.counts["with unit"] < self.counts["numbers"]:
            raise InputError(
                f"{source}: {quote(self.test.name)} has results in several units, and some without "
                "a unit, which could be in any of them. Fill in their unit, or remove them."
            )

    def _read_words(self, results: pl.DataFrame) -> np.ndarray:
        """[results] of numbers that stand for the words."""
        words = without_codes(results["word"], self.test.missing)
        self.counts["coded"] += results["word"].count() - words.count()
        self.counts["results"] += len(results)
        if not words.count():
            return np.full(len(words), np.nan)
        self.counts.update(words=words.count(), dashes=int(words.is_in(DASHES).sum()))
        hashes = (words.hash() // 2**11).cast(pl.Float64).set(words.is_null(), None)
        self._words.update(pl.DataFrame([hashes.alias("hash"), words]).drop_nulls().unique().rows())
        return hashes.to_numpy()

    @property
    def is_text(self) -> bool:
        words, numbers = self.counts["words"] - self.counts["dashes"], self.counts["numbers"]
        share = WORDS_AMONG_NUMBERS if len(self._numbers) > FEW_VALUES else WORDS_AMONG_GRADES
        return words > max(share * (words + numbers), min(numbers, 1))

    def column(self, use: str, text: bool) -> tuple[pl.Series, np.ndarray]:
        """[rows] of the results that are `known` or `bought`, and when each was collected.

        Among numbers a word is no result, so the sample before or after it counts.
        """
        nothing = Greatest(self._decisions.count)
        first, second, values = self._greatest.get((use, False), nothing).keys
        cells = pl.Series(np.where(np.isinf(values), np.nan, values), nan_to_null=True)
        if text:
            its_first, its_second, hashes = self._greatest.get((use, True), nothing).keys
            wins = (its_first > first) | ((its_first == first) & (its_second > second))
            words = pl.Series([self._words.get(one) for one in hashes.tolist()], dtype=pl.String)
            cells = words.zip_with(pl.Series(wins), cells.cast(pl.String).str.strip_suffix(".0"))
            first = np.maximum(first, its_first)
        return cells, np.abs(first) if use == "bought" else first

    @property
    def orders(self) -> pl.DataFrame:
        """The `row` and the time `collected` of all that was ordered in a window."""
        return pl.concat(self._orders)
