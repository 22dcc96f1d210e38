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
from afa.metrics.intervals import share
from afa.reading.cells.raw_table import RawTable
from afa.reading.cells.spelling import quote
from afa.reading.files.sources import read_table
from pipeline.serving.following import priced_features, priced_with
from pipeline.serving.log import Line, is_log

CASE_ID, PATIENT = "case_id", "patient in the log"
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
AGREEMENT = {
    "same_tests": "Cases with just the tests that the policy asked for",
    "advised_and_ordered": "Of the tests that the policy asked for, clinicians ordered",
    "ordered_and_advised": "Of the tests that clinicians ordered, the policy asked for",
}


@dataclass
class Seen:
    """One case at one decision time, over all its lines."""

    last: Line  # that knew anything
    known: dict[str, Any] = field(default_factory=dict)
    advised: set[str] = field(default_factory=set)
    finished: bool | None = None  # None until there has been advice


class Pilot:
    def __init__(self, path: Path, schema: Schema, policy: str) -> None:
        self.counts, self._schema = Counter[str](), schema
        every: dict[tuple[str, float | None], Seen] = {}
        limits, verdicts = Counter[Any](), dict[str, str]()
        for line in self._lines(path, policy):
            verdicts |= {one["card"]: one["outcome"] for one in line.feedback}
            if line.case is None:
                self.counts["without_id"] += not line.feedback
                continue
            seen = every.setdefault((line.case, line.hours), Seen(line))
            if line.known or line.chart or line.pending:
                # Without decision times a hook's chart moves on, and its later values would
                # foretell the outcome. Otherwise a line has the whole case, and corrects the last.
                moves_on = line.patient and line.hours is None
                seen.last, seen.known = line, line.known | (seen.known if moves_on else {})
            if line.advised is not None:
                seen.advised, seen.finished = seen.advised | {*line.advised}, not line.awaited
                limits[tuple(line.limits.items())] += 1
        rows = self._rows = {key: seen for key, seen in every.items() if seen.finished is not None}
        if not rows:
            raise InputError(f"{path} has no advice of policy {policy}. {' '.join(self._counts())}")
        usual, most = limits.most_common(1)[0]
        self.limits, cases = dict(usual), {case for case, _ in rows}
        self.counts.update(
            verdicts.values(),
            cases=len(cases),
            without_outcome=len(cases),
            unfinished=len({case for (case, _), seen in rows.items() if not seen.finished}),
            never_advised=len({case for case, _ in every} - cases),
            other_limits=limits.total() - most,
        )
        self._patients = np.array([seen.last.patient or case for (case, _), seen in rows.items()])
        self._compare(list(rows.values()))

    def _lines(self, path: Path, policy: str) -> Iterator[Line]:
        if not is_log(path):
            raise InputError(f"{path} cannot be read, is empty, or is no log of `afa serve --log`")
        with path.expanduser().open("rb") as file:
            for text in filter(bytes.strip, file):
                try:
                    if (line := Line.model_validate_json(text)).policy == policy:
                        yield line
                    self.counts["other_policy"] += line.policy != policy
                except ValidationError:
                    self.counts["damaged"] += 1

    def _compare(self, rows: list[Seen]) -> None:
        features = priced_features(self._schema)
        orders = [priced_with(self._schema, {*s.known, *s.last.pending}) for s in rows]
        # Both are [rows, features].
        advised = np.array([[f.name in seen.advised for f in features] for seen in rows], bool)
        ordered = np.array([[f in own for f in features] for own in orders], bool)
        sides = {"both": advised & ordered, "policy_only": advised & ~ordered}
        sides["clinicians_only"] = ordered & ~advised
        self.tests = {
            features[index].name: {side: int(own[:, index].sum()) for side, own in sides.items()}
            for index in np.flatnonzero((advised | ordered).any(axis=0))
        }
        hits = [(advised == ordered).all(axis=1), ordered[advised], advised[ordered]]
        whose = [self._patients[at] for at in (..., advised.nonzero()[0], ordered.nonzero()[0])]
        self.agreement = {
            key: share(own, np.unique(patients, return_inverse=True)[1]) if len(own) else None
            for key, own, patients in zip(AGREEMENT, hits, whose, strict=True)
        }

    def table(self, outcomes: RawTable | None, label: str, others: Sequence[str]) -> RawTable:
        """The policy's columns; and from `outcomes` the `label`, and those of `others` it has."""
        rows = [seen.known | seen.last.chart for seen in self._rows.values()]
        columns = self._schema.columns
        kinds = {c.name: pl.Float64 if c.kind == "numeric" else pl.String for c in columns}
        cells = [pl.Series(n, [row.get(n) for row in rows], kinds[n], strict=False) for n in kinds]
        frame = pl.DataFrame([*cells, pl.Series(PATIENT, self._patients)])
        if outcomes is None:
            return read_table(frame, "the log")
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
        self.counts["without_outcome"] -= own.filter(known.gather(found)).n_unique()
        self.counts["outcomes_without_case"] = int((known & ~ids.is_in(own.implode())).sum())
        others = [*others, *(column.name for column in self._schema.compared)]
        names = {label, *filter(None, map(outcomes.find, others))} - {*frame.columns}
        added = {name: outcomes.text(name).gather(found) for name in sorted(names)}
        return read_table(frame.with_columns(**added), f"the log with {outcomes.name}")

    def sentences(self) -> list[str]:
        found = self.agreement.items()
        return self._counts() + [f"{AGREEMENT[key]}: {PERCENT.full(v)}." for key, v in found if v]

    def _counts(self) -> list[str]:
        return [f"{COUNTS[key]}: {self.counts[key]:,}." for key in COUNTS if self.counts[key]]

    def metrics(self) -> dict[str, Any]:
        agreement = {key: one and asdict(one) for key, one in self.agreement.items()}
        return {key: self.counts[key] for key in COUNTS} | agreement | {"tests": self.tests}


def _keys(ids: pl.Series) -> pl.Series:
    """A spreadsheet drops leading zeros, and pandas writes 7.0 in a column with gaps."""
    return ids.str.replace(r"^0*([0-9]+)(?:[.,]0)?$", "${1}")
