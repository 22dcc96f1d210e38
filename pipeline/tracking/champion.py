"""Whether a new policy beats the champion beyond noise, on rows that fitted neither."""

import hashlib
import tempfile
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import mlflow
import numpy as np
from mlflow import MlflowClient
from mlflow.entities.model_registry import ModelVersion

from afa.core.dataset import FEWEST_GROUPS, Cases, Dataset
from afa.core.errors import InputError
from afa.core.method import Method
from afa.core.schema import Schema
from afa.core.significance import clearly_positive, standard_errors
from afa.metrics.pooling import between_draws
from afa.metrics.scores import ROUNDING
from afa.metrics.sweeps import outcomes_at, sample_cases
from afa.models.cross_fitting import Candidate, CrossFitted
from afa.storage.parts import STRUCTURE_FILE, load_part, save_part
from afa.storage.policy_folder import read_manifest, read_policy
from pipeline.workspace.cell import CROSS_FITTED, Cell

TRAINING_ROWS = "training_rows.npy"
VALIDATION_ROWS = "validation_rows.npz"  # in CROSS_FITTED, under the hash of the policy
MARGIN = 1.96  # standard errors: a 95% interval that excludes zero
FEWEST_OF_A_CLASS = 5  # with fewer, the noise within the class cannot be estimated
UNKNOWN_ID = -1


@dataclass(frozen=True)
class Contender:
    """A policy with what it was fitted on, which a later comparison must keep it from."""

    method: Candidate  # with its `cross_fitted` parts, if it has learned from validation rows
    training_keys: np.ndarray
    validation_ids: dict[int, int]  # by key, in row order: what those parts know each row by

    @staticmethod
    def of_cell(cell: Cell, dataset: Dataset) -> "Contender":
        method = _candidate(cell.folder / "policy", cell.folder / CROSS_FITTED)
        training, validation = row_keys(dataset)
        ids = dict(zip(validation.tolist(), dataset.validation.ids.tolist(), strict=True))
        return Contender(method, training, ids)

    def save_rows(self, folder: Path) -> None:
        """All but the policy itself. `folder` is named by the policy's hash."""
        folder.mkdir()
        np.save(folder / TRAINING_ROWS, self.training_keys)
        if self.method.cross_fitted:
            save_part(self.method.cross_fitted, parts := folder / CROSS_FITTED / folder.name)
            keys = np.fromiter(self.validation_ids, np.uint64)
            np.savez(parts / VALIDATION_ROWS, keys=keys, ids=[*self.validation_ids.values()])

    @staticmethod
    def of_version(client: MlflowClient, version: ModelVersion, rows: Path) -> "Contender":
        """`rows` is where `save_rows` wrote. Release 0.2 logged that folder to the run."""
        digest, ids = rows.name, {}
        with tempfile.TemporaryDirectory() as model, tempfile.TemporaryDirectory() as logged:
            if not rows.exists():
                if not client.list_artifacts(str(version.run_id)):
                    raise InputError(f"the record of its training rows is not in {rows.parent}")
                rows = Path(client.download_artifacts(str(version.run_id), "", logged))
            folder = mlflow.artifacts.download_artifacts(version.source, dst_path=model)
            parts = rows / CROSS_FITTED / digest
            method = _candidate(Path(folder) / "artifacts" / "policy", parts)
            if method.cross_fitted:
                with np.load(parts / VALIDATION_ROWS) as known:
                    ids = dict(zip(known["keys"].tolist(), known["ids"].tolist(), strict=True))
            return Contender(method, np.load(rows / TRAINING_ROWS), ids)


def _candidate(policy: Path, cross_fitted: Path) -> Candidate:
    saved, _ = read_policy(policy)
    method = Candidate(saved.schema, saved.selector, saved.predictor, saved.stop, saved.intervals)
    if not (cross_fitted / STRUCTURE_FILE).exists():
        return method
    parts = load_part(cross_fitted, saved.schema, CrossFitted, read_manifest(policy).format)
    return replace(method, cross_fitted=parts)


@dataclass(frozen=True)
class Verdict:
    promote: bool
    reason: str


def judge(challenger: Contender, champion: Contender, cases: Cases, max_cases: int) -> Verdict:
    """`cases` are the challenger's validation rows."""
    schema, old_schema = challenger.method.schema, champion.method.schema
    old_job = _job(old_schema)
    for name, value in _job(schema).items():
        if value != old_job[name]:
            return Verdict(False, f"not comparable: the {name} changed")
    promised, old_promised = _promise(challenger.method), _promise(champion.method)
    if promised != old_promised:
        return Verdict(
            promised > old_promised,
            f"it promises to catch {promised:.1%} of {schema.classes[schema.positive_class]!r}, "
            f"against {old_promised:.1%}",
        )

    key_of_id = {case: key for key, case in challenger.validation_ids.items()}
    cases = sample_cases(_unseen(cases, key_of_id, champion.training_keys), max_cases)
    groups = len(cases) if cases.groups is None else len(np.unique(cases.groups))
    if groups < FEWEST_GROUPS or (np.bincount(cases.labels) >= FEWEST_OF_A_CLASS).sum() < 2:
        return Verdict(False, f"not comparable: {len(cases)} validation rows are new to both")

    old_ids = [champion.validation_ids.get(key_of_id[case], UNKNOWN_ID) for case in cases.ids]
    old_draws = [
        replace(_recoded(draw, schema, old_schema), ids=np.array(old_ids)) for draw in cases.draws
    ]
    if challenger.method.stop.sensitivity:
        return _judge_at_thresholds(challenger.method, champion.method, cases, old_draws)
    new, old = _as_saved(challenger.method, cases.draws), _as_saved(champion.method, old_draws)
    where = f"on {len(cases)} validation rows"
    if schema.minimises_cost:
        return Verdict(
            _is_clear(old.costs - new.costs, cases.groups),
            f"mean cost {new.costs.mean():.4f} against {old.costs.mean():.4f}, {where}",
        )
    gain = new.shares - old.shares
    cheaper = _is_clear(old.spent - new.spent, cases.groups) and gain.mean() >= -ROUNDING
    return Verdict(
        _is_clear(gain, cases.groups) or bool(cheaper),
        f"{schema.metric} {new.shares.mean():z.4f} for {new.spent.mean():.2f} against "
        f"{old.shares.mean():z.4f} for {old.spent.mean():.2f}, {where}",
    )


class _Figures(NamedTuple):  # each [draws, cases]
    costs: np.ndarray
    shares: np.ndarray  # of the score
    spent: np.ndarray


def _as_saved(method: Candidate, draws: list[Cases]) -> _Figures:
    """At the budget and stop level that it runs with when it is given none."""
    found = (outcomes_at(method.out_of_fold(), draw, [method.budget]) for draw in draws)
    return _Figures(*np.stack([(o.costs, o.shares(), o.spent) for o in found], axis=1)[..., 0])


def _is_clear(gains: np.ndarray, groups: np.ndarray | None) -> bool:
    """`gains` are [draws, cases]. By Rubin's rules, what the draws add widens the margin."""
    mean, within = gains.mean(axis=0), np.square(standard_errors(gains.T, groups)).mean()
    added = np.sqrt(within + between_draws(gains.mean(axis=1))) - standard_errors(mean, groups)
    return clearly_positive(mean - MARGIN * added, MARGIN, groups)


def _judge_at_thresholds(new: Method, old: Method, cases: Cases, old_draws: list[Cases]) -> Verdict:
    """Each as it is saved, on the negative cases alone: the positive ones set the thresholds."""
    schema, positive = new.schema, new.schema.positive_class
    negative = cases.labels != positive
    groups = cases[negative].groups

    def alarms_and_spend(method: Method, rows: Cases) -> np.ndarray:  # [2, negative cases]
        trace = method.run(rows[negative])
        return np.stack([method.decide(trace.probabilities[:, -1]) == positive, trace.spent[:, -1]])

    ours = np.stack([alarms_and_spend(new, draw) for draw in cases.draws], axis=1)
    theirs = np.stack([alarms_and_spend(old, draw) for draw in old_draws], axis=1)
    gains = theirs - ours  # [2, draws, negative cases]
    if schema.penalties:
        per_alarm = schema.penalty_matrix[1 - positive, positive]
        promote = _is_clear(per_alarm * gains[0] + gains[1], groups)
    else:
        clear = any(_is_clear(gain, groups) for gain in gains)
        promote = clear and bool((gains.mean(axis=(1, 2)) >= 0).all())
    (alarms, spend), (old_alarms, old_spend) = ours.mean(axis=(1, 2)), theirs.mean(axis=(1, 2))
    return Verdict(
        promote,
        f"{alarms:.1%} false alarms for {spend:.2f} against {old_alarms:.1%} for {old_spend:.2f}, "
        f"on {negative.sum()} validation rows that are not {schema.classes[positive]!r}",
    )


def _unseen(cases: Cases, key_of_id: dict[int, int], training_keys: np.ndarray) -> Cases:
    """One row of a patient in training gives away the others."""
    seen = np.isin(np.array([key_of_id[case] for case in cases.ids], np.uint64), training_keys)
    if cases.groups is not None:
        seen = np.isin(cases.groups, cases.groups[seen])
    return cases[~seen]


def _promise(method: Method) -> float:
    rule = method.stop.sensitivity
    return min(rule.promised, method.schema.sensitivity or 1) if rule else 0


def _job(schema: Schema) -> dict[str, object]:
    """What a policy is asked to do. Categories and a number's levels move with the rows."""
    numbers, records, subgroups = schema.numbers, schema.records, [s.column.name for s in schema.by]
    target = schema.sensitivity and (schema.sensitivity, schema.positive_class, subgroups)
    return {
        "columns": [(column.name, column.kind, column.form) for column in schema.columns],
        "classes": None if numbers else schema.classes,
        "label or the price of its errors": numbers and (schema.label, numbers.error_price),
        "patches": schema.image,
        "prices": schema.features,
        "budget": schema.budget,
        "mean budget": schema.mean_budget,
        "penalties": schema.penalties,
        "rounds": schema.rounds,
        "prerequisites": schema.requirements,
        "rules of ordering": (schema.always, [(c.feature, c.text) for c in schema.conditions]),
        "decision times": records and (records.at, records.window),
        "sensitivity target": target,
        "width target": numbers and numbers.width,
    }


def row_keys(dataset: Dataset) -> tuple[np.ndarray, np.ndarray]:
    """For the training and the validation cases: keys that stay when rows are added or moved.

    Equal rows are told apart by their order in the file. Labels are left out, as they get fixed.
    """
    splits = (dataset.train, dataset.validation, dataset.test)
    hashes = [_hash(row.tobytes()) for cases in splits for row in _canonical(dataset.schema, cases)]
    keys, seen = np.empty(len(hashes), np.uint64), Counter[bytes]()
    for index in np.concatenate([cases.ids for cases in splits]).argsort(kind="stable").tolist():
        seen[hashes[index]] += 1
        keys[index] = int.from_bytes(_hash(b"%d" % seen[hashes[index]] + hashes[index]))
    train, validation, _ = np.split(keys, np.cumsum([len(cases) for cases in splits[:2]]))
    return train, validation


def _recoded(cases: Cases, new: Schema, old: Schema) -> Cases:
    """In the codes of `old`. A category that it has never seen is unavailable to it."""
    codes = {
        position: [
            was.categories.index(c) if c in was.categories else np.nan for c in now.categories
        ]
        for position, (now, was) in enumerate(zip(new.columns, old.columns, strict=True))
        if now.categories != was.categories
    }
    return replace(cases, values=_translated(cases.values, codes))


def _canonical(schema: Schema, cases: Cases) -> np.ndarray:
    """With categories coded by their text, since a new one shifts the others' numbers.

    What was filled in changes with every other row, and is left out.
    """
    codes = {
        position: [float(int.from_bytes(_hash(c.encode())[:3])) for c in column.categories]
        for position, column in enumerate(schema.columns)
        if column.categories
    }
    return _translated(cases.as_recorded.values, codes)


def _translated(values: np.ndarray, codes: dict[int, list[float]]) -> np.ndarray:
    values = values.copy() if codes else values
    for position, table in codes.items():
        known = ~np.isnan(values[:, position])
        values[known, position] = np.array(table)[values[known, position].astype(int)]
    return values


def _hash(data: bytes) -> bytes:
    return hashlib.blake2b(data, digest_size=8).digest()
