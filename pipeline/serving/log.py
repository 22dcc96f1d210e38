"""The log of a pilot: a line of JSON for each answer, which `afa evaluate` reads."""

import fcntl
import os
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, Field

from afa.core.errors import InputError
from afa.core.schema import Label, Schema
from afa.reading.cells.encoding import decode_value
from afa.running.case import Case
from pipeline.serving.following import priced_features
from pipeline.system.outputs import checked_output

START = b'{"afa_log":'  # of every line


class Line(BaseModel):
    afa_log: Literal[1] = 1
    time: datetime = Field(default_factory=lambda: datetime.now(UTC))
    policy: str
    route: str  # next, batch, feedback, or a hook's name
    silent: bool = False
    case: str | None = None
    patient: str | None = None
    hours: float | None = None  # the decision time, for a policy that was trained on records
    limits: dict[str, float | None] = {}  # budget, confidence and width
    # What it knew, by column:
    chart: dict[str, Any] = {}  # given as free
    known: dict[str, Any] = {}  # all other results
    pending: list[str] = []  # ordered, but without a result that it can use
    # By feature:
    advised: list[str] | None = None  # priced ones that the policy has asked for so far
    awaited: list[str] = []  # of those, the ones without a result
    decision: Label | None = None  # as things stood; final once nothing is awaited
    probabilities: dict[str, float] = {}
    alerts: list[str] = []
    withheld: str | None = None  # why there was no advice
    cards: list[dict[str, Any]] = []  # shown, or held back by `silent`
    feedback: list[dict[str, Any]] = []

    def advise(self, schema: Schema, case: Case) -> None:
        self.awaited = [feature.name for feature in case.next_round()]
        asked = [*(str(step.feature) for step in case.steps[1:]), *self.awaited]
        priced = {feature.name for feature in priced_features(schema)}
        self.advised = [name for name in asked if name in priced]
        self.decision, self.alerts = case.decision, [alert.text for alert in case.alerts]
        self.probabilities = {str(label): share for label, share in case.probabilities.items()}


def logged_values(schema: Schema, stored: np.ndarray) -> dict[str, Any]:
    """The filled ones of `stored` [width], spelt so that a table of them reads back the same."""
    return {
        column.name: (float if column.kind == "numeric" else str)(decode_value(column, value))
        for column, value in zip(schema.columns, stored, strict=True)
        if not np.isnan(value)
    }


def is_log(path: Path) -> bool:
    try:
        with path.expanduser().open("rb") as file:
            return file.read(len(START)) == START
    except OSError:
        return False


class Log:
    """Opened for each line, so that the file can be moved away, or shared by several servers."""

    def __init__(self, path: Path, inputs: list[Path | None], served: Path) -> None:
        self.path = checked_output(
            path, inputs, lambda found: is_log(found) or not found.stat().st_size, "--log"
        )
        if self.path.is_relative_to(served.resolve()):
            raise InputError(f"--log {path} is among the page's files; choose another place")
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self.append()
        except OSError as error:
            raise InputError(f"--log {path} cannot be written: {error.strerror}") from error

    def append(self, *lines: Line) -> None:
        """They are on the disk when this returns, and so before their answer is sent."""
        text = "".join(line.model_dump_json(exclude_none=True) + "\n" for line in lines).encode()
        with open(self.path, "a+b", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            os.fchmod(file.fileno(), 0o600)
            fcntl.flock(file, fcntl.LOCK_EX)
            size = file.seek(0, os.SEEK_END)
            if size and os.pread(file.fileno(), 1, size - 1) != b"\n":
                file.write(b"\n")  # a kill or a full disk cut the last line short
            file.write(text)
            file.flush()
            fcntl.flock(file, fcntl.LOCK_UN)
            os.fsync(file.fileno())
