"""The problems of the broad benchmark."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from afa.core.dataset import Cases, Dataset
from afa.core.layouts import Column
from afa.core.prices import Feature
from afa.core.schema import Schema
from afa.reading.presets.image_libraries import read_preset
from afa.reading.spec import DatasetSpec
from afa.reading.splits.splitting import split_by_class
from afa.reading.table_dataset import dataset_from_table
from afa.steps.ingest import load_dataset
from benchmarks.cells import Cell

CUBE_CLASSES, CUBE_BLOCK, CUBE_BUDGET, CONTEXTS = 8, 10, 10, 5
SYN = {"syn1": "AB", "syn2": "AC", "syn3": "BC"}
SYN_SIZES = (60_000, 10_000, 10_000)
PIXELS = [10, 38, 121, 146, 202, 246, 248, 341, 343, 362]
PIXELS += [406, 434, 454, 490, 546, 574, 580, 602, 742, 770]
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
    return dataset_from_table(table, "Outcome", budget=15, empty="unavailable", seed=seed)[0]


def support2(_: Path, seed: int) -> Dataset:
    folder = Path(os.environ["AFA_DATA"], "support2")
    columns = [*pl.read_csv(folder / "prices.csv")["column"], "hospdead"]
    table = pl.read_csv(folder / "support2.csv", infer_schema_length=None).select(columns)
    return dataset_from_table(
        table, "hospdead", prices=folder / "prices.csv", empty="unavailable", seed=seed
    )[0]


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
    return _dataset(values, labels, split_by_class(labels, seed), CUBE_BUDGET, columns)


def _dataset(
    values: np.ndarray,
    labels: np.ndarray,
    splits: np.ndarray,
    budget: int,
    columns: list[Column] | None = None,
) -> Dataset:
    columns = columns or [Column(f"x{index + 1}") for index in range(values.shape[1])]
    features = tuple(Feature(column.name, (column.name,)) for column in columns)
    schema = Schema("y", tuple(range(labels.max() + 1)), features, budget, columns=tuple(columns))
    cases = Cases(np.arange(len(labels)), values.astype(np.float32), labels.astype(np.int64))
    return Dataset(schema, *(cases[splits == split] for split in range(3)))


def syn(logits: str, _: Path, seed: int, sizes: tuple[int, ...] = SYN_SIZES) -> Dataset:
    """INVASE's problems as SEFA has them: the sign of x11 says which of two `logits` counts."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(11, sum(sizes)))
    every = {
        "A": 4 * x[0] * x[1],
        "B": 1.2 * np.square(x[2:6]).sum(axis=0) - 4.2,
        "C": -10 * np.sin(0.2 * x[6]) + np.abs(x[7]) + x[8] + np.exp(-x[9]) - 2.4,
    }
    logit = np.where(x[10] < 0, every[logits[0]], every[logits[1]])
    labels = random.random(len(logit)) < 1 / (1 + np.exp(logit))
    return _dataset(x.T, labels.astype(np.int64), np.arange(3).repeat(sizes), len(x))


def twenty_pixels(folder: Path, seed: int) -> Dataset:
    parts = read_preset("fashion_mnist", folder).parts
    values = np.vstack([np.asarray(part.read()).reshape(-1, 28 * 28)[:, PIXELS] for part in parts])
    validates = np.random.default_rng(seed).permutation(60_000) < 10_000
    splits = np.append(validates, np.full(10_000, 2))
    return _dataset(values, np.concatenate([part.labels for part in parts]), splits, len(PIXELS))


def public_table(name: str, label: str, budget: int, _: Path, seed: int, **keys: Any) -> Dataset:
    """The one file in $AFA_DATA/`name`."""
    (file,) = Path(os.environ["AFA_DATA"], name).iterdir()
    return dataset_from_table(
        file, label, budget=budget, empty="unavailable", public=True, seed=seed, **keys
    )[0]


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
        *(Problem(name, partial(syn, logits), 1) for name, logits in SYN.items()),
        Problem("twenty_pixels", twenty_pixels, 1),
        Problem("soybean", partial(public_table, "soybean", "class", 10), 5),
        Problem("audiology", partial(public_table, "audiology", "class", 10), 5),
        Problem("phmrc", partial(public_table, "phmrc", "cause", 20, ignore=["site"]), 1),
        Problem("texture", partial(public_table, "texture", "class", 6), 1),
    )
}
