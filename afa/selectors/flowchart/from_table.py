"""Testing a saved policy's protocol on a user's table, or making it from that table."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from afa.core.dataset import Cases, Dataset
from afa.core.errors import InputError
from afa.core.folds import folds
from afa.core.saved_method import SavedMethod
from afa.core.training_profile import TrainingProfile
from afa.reading.files.sources import TableSource
from afa.running.validating import read_labelled
from afa.selectors.flowchart.chart import Protocol
from afa.selectors.flowchart.distilling import protocol_of
from afa.selectors.flowchart.following import compare

PARTS = 4  # of a table that a chart is made from: one to test on, and one to validate on
FEWEST_ROWS = 40
UNSURE = (
    "The policy cannot recognise every row that it was trained on; any among the test cases "
    "flatter these figures."
)


def protocol_from_table(
    policy: SavedMethod,
    source: TableSource,
    allow: Sequence[str] = (),
    encoding: str | None = None,
    results: TableSource | None = None,
) -> tuple[Protocol, list[str]]:
    """With the remarks that belong beside its figures. No known training row is tested on."""
    table = read_labelled(policy, source, allow=allow, encoding=encoding, results=results)
    cases, (seen, remarks) = table.cases, _trained_on(policy.profile, table.cases)
    if table.unlabelled:
        remarks.append(f"Rows left out for lack of a label: {table.unlabelled:,}.")
    if isinstance(protocol := policy.protocol, Protocol):
        if seen.all():
            raise InputError(
                "--table: the policy was trained on these rows, so they cannot test it; give a "
                "table of other cases"
            )
        return replace(protocol, tested=compare(protocol.chart, policy, cases[~seen])), remarks
    if len(cases) < FEWEST_ROWS or len(np.unique(cases.labels)) < 2:
        raise InputError(
            f"--table: making a protocol takes at least {FEWEST_ROWS} labelled rows, of more than "
            f"one class; this table has {len(cases):,}"
        )
    part = folds(cases, PARTS)
    tested = ~seen & (part == 0) if seen.sum() < len(cases) / 2 else ~seen
    validation = ~tested & (part == 1)
    if (rule := policy.stop.sensitivity) and rule.positive not in cases.labels[validation]:
        raise InputError("--table: it has too few positive cases to aim at the sensitivity")
    parts = cases[~tested & ~validation], cases[validation], cases[tested]
    remarks.append("The chart was made from the table's rows that are not tested on.")
    made = protocol_of(policy, Dataset(policy.schema, *parts))
    assert made is not None
    return made, remarks


def _trained_on(profile: TrainingProfile | None, cases: Cases) -> tuple[np.ndarray, list[str]]:
    """Which of `cases` the policy has learned from [cases], with remarks on that."""
    if profile is None:
        return np.zeros(len(cases), dtype=bool), [UNSURE]
    seen = profile.seen(cases.as_recorded.values)
    counts = np.bincount(cases.labels, minlength=len(profile.class_counts))
    # Common rows have no fingerprint, but the training table as a whole is still told apart.
    if (counts == profile.class_counts).all() and seen.sum() >= profile.recognisable:
        return np.ones_like(seen), ["It is the table that the policy was trained on."]
    left_out = f"The policy was trained on {seen.sum():,} of its rows; none of those is tested on."
    return seen, [left_out] * bool(seen.any()) + [UNSURE] * (profile.recognisable < profile.cases)
