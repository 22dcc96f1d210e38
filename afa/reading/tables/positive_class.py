"""The class to catch, and the share of its cases that must be caught."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from afa.core.errors import InputError
from afa.core.prices import is_finite_number
from afa.core.schema import Label
from afa.reading.tables.spelling import listing, quote, value_key

if TYPE_CHECKING:  # `params.yaml` is checked with this module, and must stay quick to read
    from afa.core.dataset import Dataset


def with_positive_class(
    dataset: "Dataset", positive: Label | None, sensitivity: float | None, notes: list[str]
) -> "Dataset":
    """For tables and images alike. Without either setting, `dataset` is returned as it is."""
    check_sensitivity(positive, sensitivity)
    if positive is None:
        return dataset
    if dataset.schema.numbers:
        raise InputError(
            "--positive and --sensitivity are for classes, and this label is a number."
        )
    classes = dataset.schema.classes
    index = find_positive_class(classes, positive)
    share = None if sensitivity is None else float(sensitivity)
    target = "" if share is None else f" Target sensitivity: {100 * share:g}%."
    notes.append(f"Positive class: {quote(classes[index])}.{target}")
    return replace(dataset, schema=replace(dataset.schema, positive=index, sensitivity=share))


def check_sensitivity(positive: Label | None, sensitivity: float | None) -> None:
    if sensitivity is None:
        return
    if not (is_finite_number(sensitivity) and 0 < sensitivity < 1):
        raise InputError(
            f"The sensitivity must be above 0 and below 1, such as 0.95, not {sensitivity!r}."
        )
    if positive is None:
        raise InputError("A sensitivity needs the class to catch: name it with --positive.")


def find_positive_class(classes: Sequence[Label], positive: Label) -> int:
    if len(classes) != 2:
        raise InputError(
            f"--positive and --sensitivity need exactly two classes, and there are {len(classes)}: "
            f"{listing(classes)}. Merge them into two, or leave these settings out."
        )
    keys = [value_key(name) for name in classes]
    if value_key(positive) not in keys:
        raise InputError(
            f"--positive: {quote(positive)} is not a class of the label. The classes are "
            f"{listing(classes)}."
        )
    return keys.index(value_key(positive))
