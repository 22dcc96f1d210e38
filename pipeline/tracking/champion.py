"""Whether a new policy beats the champion beyond noise, on rows that fitted neither."""

from dataclasses import dataclass, replace

import numpy as np

from afa.core.dataset import FEWEST_GROUPS, Cases
from afa.core.method import Method
from afa.core.schema import Schema
from afa.core.selection import clearly_positive, standard_errors
from afa.evaluation.scoring import case_objectives, sample_cases
from pipeline.tracking.contender import Contender
from pipeline.tracking.rows import recoded

MARGIN = 1.96  # standard errors: a 95% interval that excludes zero
FEWEST_OF_A_CLASS = 5  # with fewer, the noise within the class cannot be estimated
UNKNOWN_ID = -1


@dataclass(frozen=True)
class Verdict:
    promote: bool
    reason: str


def judge(challenger: Contender, champion: Contender, cases: Cases, max_cases: int) -> Verdict:
    """`cases` are the challenger's validation rows."""
    schema, old_schema = challenger.method.schema, champion.method.schema
    if difference := _difference(schema, old_schema):
        return Verdict(False, f"not comparable: the {difference} changed")
    if _promise(challenger.method) < _promise(champion.method):
        return Verdict(
            False, f"it promises a sensitivity of only {_promise(challenger.method):.1%}"
        )

    key_of_id = {case: key for key, case in challenger.validation_ids.items()}
    cases = sample_cases(_unseen(cases, key_of_id, champion.training_keys), max_cases)
    groups = len(cases) if cases.groups is None else len(np.unique(cases.groups))
    if groups < FEWEST_GROUPS or (np.bincount(cases.labels) >= FEWEST_OF_A_CLASS).sum() < 2:
        return Verdict(False, f"not comparable: {len(cases)} validation rows are new to both")

    old_ids = [champion.validation_ids.get(key_of_id[case], UNKNOWN_ID) for case in cases.ids]
    old_cases = replace(recoded(cases, schema, old_schema), ids=np.array(old_ids))
    if challenger.method.sensitivity_rule:
        return _judge_at_thresholds(challenger.method, champion.method, cases, old_cases)
    new = case_objectives(challenger.method.on_validation(), cases)
    old = case_objectives(champion.method.on_validation(), old_cases)
    measure, sign = ("mean cost", 1) if schema.has_penalties else ("mean score", -1)
    return Verdict(
        clearly_positive(old - new, MARGIN, cases.groups),
        f"{measure} {sign * new.mean():z.4f} against {sign * old.mean():z.4f} on {len(cases)} "
        f"validation rows, with a standard error of {standard_errors(old - new, cases.groups):.4f}",
    )


def _judge_at_thresholds(new: Method, old: Method, cases: Cases, old_cases: Cases) -> Verdict:
    """Each as it is saved, on the negative cases alone: the positive ones set the thresholds."""
    schema, positive = new.schema, new.schema.positive_class
    negative = cases.labels != positive
    groups = cases[negative].groups

    def alarms_and_spend(method: Method, rows: Cases) -> np.ndarray:  # [2, negative cases]
        trace = method.run(rows[negative])
        return np.stack([method.decide(trace.probabilities[:, -1]) == positive, trace.spent[:, -1]])

    ours, theirs = alarms_and_spend(new, cases), alarms_and_spend(old, old_cases)
    gains = theirs - ours
    if schema.penalties:
        per_alarm = schema.penalty_matrix[1 - positive, positive]
        promote = clearly_positive(per_alarm * gains[0] + gains[1], MARGIN, groups)
    else:
        clear = any(clearly_positive(gain, MARGIN, groups) for gain in gains)
        promote = clear and bool((gains.mean(axis=1) >= 0).all())
    (alarms, spend), (old_alarms, old_spend) = ours.mean(axis=1), theirs.mean(axis=1)
    return Verdict(
        promote,
        f"{alarms:.1%} false alarms for {spend:.2f} against {old_alarms:.1%} for {old_spend:.2f}, "
        f"on {negative.sum()} negative validation rows",
    )


def _unseen(cases: Cases, key_of_id: dict[int, int], training_keys: np.ndarray) -> Cases:
    """One row of a patient in training gives away the others."""
    seen = np.isin(np.array([key_of_id[case] for case in cases.ids], np.uint64), training_keys)
    if cases.groups is not None:
        seen = np.isin(cases.groups, cases.groups[seen])
    return cases[~seen]


def _promise(method: Method) -> float:
    rule = method.sensitivity_rule
    return min(rule.promised, method.schema.sensitivity or 1) if rule else 0


def _difference(new: Schema, old: Schema) -> str | None:
    """Categories may come and go; all else defines the job that a policy does."""
    if [(c.name, c.kind, c.form) for c in new.columns] != [
        (c.name, c.kind, c.form) for c in old.columns
    ]:
        return "columns"
    if _outcome(new) != _outcome(old):
        return "label or the price of its errors" if new.numbers and old.numbers else "classes"
    names = {"image": "patches", "features": "prices", "budget": "budget"}
    names |= {"penalties": "penalties", "rounds": "rounds", "requirements": "prerequisites"}
    for field, name in names.items():
        if getattr(new, field) != getattr(old, field):
            return name
    if new.sensitivity != old.sensitivity or (
        new.sensitivity and new.positive_class != old.positive_class
    ):
        return "sensitivity target"
    return None


def _outcome(schema: Schema) -> tuple[object, ...]:
    """A number's levels move with the rows, and do not define the job."""
    return (schema.label, schema.numbers.error_price) if schema.numbers else schema.classes
