"""The problems of the broad benchmark."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from afa.core.dataset import Cases, Dataset
from afa.core.layouts import Column
from afa.core.prices import Feature
from afa.core.schema import Schema
from afa.reading.spec import DatasetSpec
from afa.reading.splits.splitting import split_by_class
from afa.reading.table_dataset import dataset_from_table
from afa.steps.ingest import load_dataset
from benchmarks.cells import Cell

CUBE_CLASSES, CUBE_BLOCK, CUBE_BUDGET, CONTEXTS = 8, 10, 10, 5
THYROID_PENALTIES = 1000 * (1 - np.eye(3))
HEART_PENALTIES = np.array([[0.0, 1000], [2000, 0]])
SUPPORT2_PENALTIES = np.array([[0.0, 1000], [4000, 0]])


@dataclass(frozen=True)
class Problem:
    name: str
    load: Callable[[Path, int], Dataset]  # from a scratch folder and a seed
    most_seeds: int

    def cell(self, work: Path, seed: int) -> Cell:
        folder = work / self.name / f"seed-{seed}"
        stored = folder / "dataset"
        if not (stored / "test.parquet").exists():
            self.load(folder, seed).save(stored)
        return Cell(folder, Dataset.load(stored), seed)

    def cells(self, work: Path, seeds: list[int]) -> list[Cell]:
        return [self.cell(work, seed) for seed in seeds[: self.most_seeds]]


def preset(name: str, folder: Path, seed: int, budget: float | None = None) -> Dataset:
    return load_dataset(DatasetSpec(preset=name, budget=budget), seed, folder, folder)[0]


def with_penalties(dataset: Dataset, penalties: np.ndarray) -> Dataset:
    schema = replace(dataset.schema, penalties=tuple(map(tuple, penalties.tolist())))
    return replace(dataset, schema=schema)


def _priced(name: str, penalties: np.ndarray, folder: Path, seed: int) -> Dataset:
    return with_penalties(preset(name, folder, seed), penalties)


def _physionet(_: Path, seed: int) -> Dataset:
    table = Path(os.environ["AFA_DATA"], "physionet", "physionet.csv")
    return dataset_from_table(table, "Outcome", budget=15, seed=seed)[0]


def support2(_: Path, seed: int) -> Dataset:
    folder = Path(os.environ["AFA_DATA"], "support2")
    columns = [*pl.read_csv(folder / "prices.csv")["column"], "hospdead"]
    table = pl.read_csv(folder / "support2.csv", infer_schema_length=None).select(columns)
    return dataset_from_table(table, "hospdead", prices=folder / "prices.csv", seed=seed)[0]


def _cube_block(labels: np.ndarray, spread: float, random: np.random.Generator) -> np.ndarray:
    """[cases, CUBE_BLOCK]: class k writes its three bits as the means of columns k to k + 2."""
    block = random.normal(0.5, 0.3, (len(labels), CUBE_BLOCK))
    for bit in range(3):
        block[np.arange(len(labels)), labels + bit] = random.normal((labels >> bit) & 1, spread)
    return block


def cube(rows: int, with_context: bool, _: Path, seed: int) -> Dataset:
    """CUBE; or CUBE-NM, where a category says which of five blocks carries the class."""
    random = np.random.default_rng([seed, rows])
    labels = random.integers(CUBE_CLASSES, size=rows)
    noise = random.normal(0.5, 0.3, (rows, CONTEXTS if with_context else 2, CUBE_BLOCK))
    context = random.integers(CONTEXTS, size=rows) * with_context
    noise[np.arange(rows), context] = _cube_block(labels, 0.3 if with_context else 0.1, random)
    values = noise.reshape(rows, -1)
    columns = [Column(f"x{index}") for index in range(values.shape[1])]
    if with_context:
        values = np.column_stack([values, context])
        columns.append(Column("context", "categorical", tuple("abcde")))
    features = tuple(Feature(column.name, (column.name,)) for column in columns)
    schema = Schema("y", tuple(range(CUBE_CLASSES)), features, CUBE_BUDGET, columns=tuple(columns))
    cases = Cases(np.arange(rows), values.astype(np.float32), labels)
    splits = split_by_class(labels, seed)
    return Dataset(schema, *(cases[splits == split] for split in range(3)))


PAPER = ("spambase", "metabric", "cirrhosis", "actg175", "ckd")
PROBLEMS = {
    problem.name: problem
    for problem in (
        *(Problem(name, partial(preset, name), 5) for name in PAPER),
        *(Problem(name, partial(preset, name), 1) for name in ("letter", "magic")),
        *(Problem(name, partial(preset, name, budget=5), 1) for name in ("nursery", "mushroom")),
        Problem("physionet", _physionet, 1),
        Problem("support2", support2, 1),
        Problem("thyroid", partial(_priced, "thyroid", THYROID_PENALTIES), 1),
        Problem("heart", partial(_priced, "heart", HEART_PENALTIES), 5),
        Problem("cube_1000", partial(cube, 1000, False), 5),
        Problem("cube_10000", partial(cube, 10_000, False), 1),
        Problem("cube_nm_1000", partial(cube, 1000, True), 5),
        Problem("cube_nm_10000", partial(cube, 10_000, True), 1),
    )
}
