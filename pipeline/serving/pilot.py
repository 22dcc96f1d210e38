"""A pilot's log as a table with its outcomes, and how the advice agreed with clinicians' orders."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from pydantic import ValidationError

from afa.core.errors import InputError
from afa.core.schema import Schema
from afa.metrics.formats import PERCENT
from afa.metrics.intervals import Interval, share
from afa.reading.cells.raw_table import RawTable
from afa.reading.cells.spelling import quote
from afa.reading.files.sources import read_table
from pipeline.serving.log import Line, is_log

CASE_ID, PATIENT = "case_id", "patient in the log"
AGREEMENT = {
    "same_tests": "Cases with just the tests that the policy asked for",
    "advised_and_ordered": "Of the tests that the policy asked for, clinicians ordered",
    "ordered_and_advised": "Of the tests that clinicians ordered, the policy asked for",
}
COUNTS = {
    "cases": "Cases in the log that it could advise on",
    "without_outcome": "Of these, still without an outcome",
    "unfinished": "Of these, last seen without a result that the policy asked for",
    "never_advised": "Cases that it could never advise on, whose lines say why under `withheld`",
    "outcomes_without_case": "Outcomes of cases that are not among them",
    "without_id": "Lines without a case's id, which are left out",
    "other_policy": "Lines of another policy, which are left out",
    "other_limits": "Lines with another budget or stop level than most",
    "damaged": "Damaged lines, which are left out",
    "accepted": "Cards that clinicians accepted",
    "overridden": "Cards that clinicians overrode",
}


@dataclass
class Seen:
    """One case at one decision time, over all its lines."""

    patient: str
    values: dict[str, Any] = field(default_factory=dict)
    ordered: set[str] = field(default_factory=set)
    advised: set[str] = field(default_factory=set)
    finished: bool | None = None  # None until there has been advice


class Pilot:
    def __init__(self, path: Path, schema: Schema, policy: str) -> None:
        self.counts, self._schema = Counter(dict.fromkeys(COUNTS, 0)), schema
        rows: dict[tuple[str, float | None], Seen] = {}
        limits, verdicts = Counter[Any](), dict[Any, Any]()
        for line in self._lines(path, policy):
            verdicts |= {one.get("card"): one.get("outcome") for one in line.feedback}
            if line.case is None:
                self.counts["without_id"] += line.route != "feedback"
                continue
            seen = rows.setdefault((line.case, line.hours), Seen(line.patient or line.case))
            # Without decision times a chart moves on, and its later values would foretell the
            # outcome. Otherwise each line has the whole case, and corrects those before it.
            if line.patient and line.hours is None:
                seen.values = line.known | seen.values
            elif line.known or line.chart:
                seen.values = line.chart | line.known
            seen.ordered |= set(line.ordered)
            if line.decision is not None and not line.withheld:
                seen.advised |= set(line.advised)
                seen.finished = not line.awaited
                limits[line.limits] += 1
        self._rows = {key: seen for key, seen in rows.items() if seen.finished is not None}
        if not self._rows:
            raise InputError(
                f"{path} has no advice of policy {policy}. {' '.join(self._tallies())}"
            )
        self.limits, most = limits.most_common(1)[0]  # budget, confidence and width
        cases = {case for case, _ in self._rows}
        self.counts.update(verdicts.values())
        self.counts.update(
            cases=len(cases),
            without_outcome=len(cases),
            unfinished=len({case for (case, _), seen in self._rows.items() if not seen.finished}),
            never_advised=len({case for case, _ in rows} - cases),
            other_limits=limits.total() - most,
        )

    def _lines(self, path: Path, policy: str) -> Iterator[Line]:
        if not is_log(path):
            raise InputError(f"{path} cannot be read, is empty, or is no log of `afa serve --log`")
        with path.expanduser().open("rb") as file:
            for text in filter(bytes.strip, file):
                try:
                    line = Line.model_validate_json(text)
                except ValidationError:
                    self.counts["damaged"] += 1
                    continue
                self.counts["other_policy"] += line.policy != policy
                if line.policy == policy:
                    yield line

    def table(self, outcomes: RawTable | None, label: str, others: Sequence[str]) -> pl.DataFrame:
        """The policy's columns; and from `outcomes` the `label`, and those of `others` it has."""
        rows = self._rows.values()
        frame = pl.DataFrame({PATIENT: [seen.patient for seen in rows]}).with_columns(
            pl.Series(
                column.name,
                [seen.values.get(column.name) for seen in rows],
                dtype=pl.Float64 if column.kind == "numeric" else pl.String,
                strict=False,
            )
            for column in self._schema.columns
        )
        if outcomes is None:
            return frame
        key = outcomes.require(CASE_ID, "the case's id in the log, by which outcomes are joined")
        label = outcomes.require(label, "the label; if it has another name, give it with --label")
        logged = pl.Series([case for case, _ in self._rows]).str.strip_chars()
        own, ids = _keys(logged), _keys(outcomes.text(key))
        if own.n_unique() < logged.n_unique():  # the zeros tell cases apart
            own, ids = logged, outcomes.text(key)
        repeated = ~ids.is_first_distinct() & ids.is_not_null()
        outcomes.refuse_first(key, repeated, "is an earlier row's case too. Give each one row.")
        places = {case: row for row, case in enumerate(ids)}
        found = pl.Series([places.get(case) for case in own], dtype=pl.UInt32)
        if len(outcomes) and not found.count():
            raise outcomes.error(key, f"none is in the log, whose first is {quote(logged[0])}.")
        known = outcomes.cells(label).is_not_null()
        waiting = ~known.gather(found).fill_null(False)
        self.counts["without_outcome"] = own.filter(waiting).n_unique()
        self.counts["outcomes_without_case"] = int((known & ~ids.is_in(own.implode())).sum())
        names = dict.fromkeys([label, *filter(None, map(outcomes.find, others))])
        return frame.with_columns(
            outcomes.text(name).gather(found).alias(name) for name in names if name not in frame
        )

    @property
    def tests(self) -> dict[str, dict[str, int]]:
        """By feature, in how many cases each side wanted it."""
        sides = {
            "both": (True, True),
            "policy_only": (True, False),
            "clinicians_only": (False, True),
        }
        found = Counter(
            (name, name in seen.advised, name in seen.ordered)
            for seen in self._rows.values()
            for name in seen.advised | seen.ordered
        )
        names = sorted({name for name, _, _ in found})
        return {n: {side: found[n, *wanted] for side, wanted in sides.items()} for n in names}

    @property
    def agreement(self) -> dict[str, Interval | None]:
        rows = list(self._rows.values())
        hits = {
            "same_tests": [(s.patient, s.advised == s.ordered) for s in rows],
            "advised_and_ordered": [(s.patient, n in s.ordered) for s in rows for n in s.advised],
            "ordered_and_advised": [(s.patient, n in s.advised) for s in rows for n in s.ordered],
        }
        return {key: _share_by_patient(pairs) for key, pairs in hits.items()}

    def sentences(self) -> list[str]:
        found = self.agreement.items()
        return self._tallies() + [
            f"{AGREEMENT[key]}: {PERCENT.full(one)}." for key, one in found if one
        ]

    def _tallies(self) -> list[str]:
        return [
            f"{words}: {self.counts[key]:,}." for key, words in COUNTS.items() if self.counts[key]
        ]

    def metrics(self) -> dict[str, Any]:
        agreement = {key: one and asdict(one) for key, one in self.agreement.items()}
        return {key: self.counts[key] for key in COUNTS} | agreement | {"tests": self.tests}


def read_pilot(
    table: Path,
    log: Path | None,
    schema: Schema,
    policy: str,
    label: str | None,
    others: list[str],
    encoding: str | None,
) -> tuple[Pilot, RawTable] | None:
    """`table` holds the outcomes for `log`, or is a log itself. None if neither is so."""
    if not (log or is_log(table)):
        return None
    pilot, label = Pilot(log or table, schema, policy), label or schema.label
    outcomes = read_table(table, expected=[CASE_ID, label], encoding=encoding) if log else None
    frame = pilot.table(outcomes, label, [*others, *(column.name for column in schema.compared)])
    return pilot, read_table(frame, f"{log} with {table}" if log else str(table))


def _keys(ids: pl.Series) -> pl.Series:
    """A spreadsheet drops leading zeros, and pandas writes 7.0 in a column with gaps."""
    return ids.str.replace(r"^0*([0-9]+)(?:[.,]0)?$", "${1}")


def _share_by_patient(pairs: list[tuple[str, bool]]) -> Interval | None:
    if not pairs:
        return None
    patients, hits = zip(*pairs, strict=True)
    return share(np.array(hits), np.unique(patients, return_inverse=True)[1])
