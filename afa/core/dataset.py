"""Split cases with their schema, in memory and on disk."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from afa.core.schema import Schema

SPLITS = ("train", "validation", "test")
FEWEST_GROUPS = 10
# The fields of `Cases` beside `values`, as Parquet files name them.
STORED_AS = {"ids": "case", "labels": "label", "groups": "group", "numbers": "number"}


@dataclass(frozen=True)
class Cases:
    ids: np.ndarray  # [cases] int64: the position among the kept rows
    values: np.ndarray  # [cases, width]: float32 with NaN for missing, or uint8 pixels
    labels: np.ndarray  # [cases] int64: an index into the schema's classes
    groups: np.ndarray | None = None  # [cases] int64, where cases share one, such as a patient
    numbers: np.ndarray | None = None  # [cases] float64, of a label that is a number

    @staticmethod
    def unlabelled(values: np.ndarray) -> "Cases":
        return Cases(np.arange(len(values)), values, np.zeros(len(values), dtype=np.int64))

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, rows: np.ndarray | slice) -> "Cases":
        return Cases(**{name: array[rows] for name, array in self._arrays.items()})

    @staticmethod
    def join(parts: list["Cases"]) -> "Cases":
        names = parts[0]._arrays
        return Cases(**{name: np.concatenate([p._arrays[name] for p in parts]) for name in names})

    @property
    def _arrays(self) -> dict[str, np.ndarray]:
        return {name: array for name, array in vars(self).items() if array is not None}

    def sample(self, limit: int, seed: int) -> "Cases":
        """At most `limit` cases, in their order. Groups are drawn whole, if ten or more fit."""
        if len(self) <= limit:
            return self
        random = np.random.default_rng(seed)
        if self.groups is not None:
            _, which, sizes = np.unique(self.groups, return_inverse=True, return_counts=True)
            drawn = random.permutation(len(sizes))
            drawn = drawn[sizes[drawn].cumsum() <= limit]
            if len(drawn) >= FEWEST_GROUPS:
                return self[np.isin(which, drawn)]
        return self[np.sort(random.choice(len(self), limit, replace=False))]


@dataclass(frozen=True)
class Dataset:
    schema: Schema
    train: Cases
    validation: Cases
    test: Cases
    notes: tuple[str, ...] = ()  # what reading changed or left out; they quote no case

    @property
    def development(self) -> Cases:
        """All that a method may learn from: the training cases, then the validation cases."""
        return Cases.join([self.train, self.validation])

    def save(self, folder: Path) -> None:
        import pyarrow as pa  # running a policy needs `Cases`, and no Parquet
        import pyarrow.parquet as pq

        folder.mkdir(parents=True, exist_ok=True)
        (folder / "schema.json").write_text(self.schema.to_json(), encoding="utf-8")
        (folder / "notes.json").write_text(json.dumps(self.notes), encoding="utf-8")
        for split in SPLITS:
            cases: Cases = getattr(self, split)
            table = {STORED_AS[k]: v for k, v in cases._arrays.items() if k in STORED_AS}
            if cases.values.dtype == np.uint8:
                # Raw pixels can be mapped into memory, which Parquet cannot.
                np.save(folder / f"{split}.npy", cases.values)
            else:
                flat = pa.array(np.ascontiguousarray(cases.values).ravel())
                table["values"] = pa.FixedSizeListArray.from_arrays(flat, self.schema.width)
            pq.write_table(pa.table(table), folder / f"{split}.parquet")

    @staticmethod
    def load(folder: Path) -> "Dataset":
        schema = Schema.from_json((folder / "schema.json").read_text(encoding="utf-8"))
        train, validation, test = (_load_cases(folder, split, schema) for split in SPLITS)
        notes = json.loads((folder / "notes.json").read_bytes())
        return Dataset(schema, train, validation, test, tuple(notes))


def _load_cases(folder: Path, split: str, schema: Schema) -> Cases:
    import pyarrow.parquet as pq

    table = pq.read_table(folder / f"{split}.parquet")
    if "values" not in table.column_names:
        values = np.load(folder / f"{split}.npy", mmap_mode="r")
    else:
        flat = table["values"].combine_chunks().flatten().to_numpy()
        values = flat.reshape(-1, schema.width).copy()
    stored = {key: name for key, name in STORED_AS.items() if name in table.column_names}
    return Cases(values=values, **{k: table[name].to_numpy().copy() for k, name in stored.items()})
