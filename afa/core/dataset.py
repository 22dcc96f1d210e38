"""Split cases with their schema, in memory and on disk."""

import json
from dataclasses import dataclass, fields, replace
from pathlib import Path

import numpy as np

from afa.core.schema import Schema

SPLITS = ("train", "validation", "test")
FEWEST_GROUPS = 10
# Fields of `Cases` that Parquet files name otherwise.
STORED_AS = {"ids": "case", "labels": "label", "groups": "group", "numbers": "number"}


@dataclass(frozen=True)
class Cases:
    ids: np.ndarray  # [cases] int64: the position among the kept rows
    values: np.ndarray  # [cases, width]: float32 with NaN for missing, or uint8 pixels
    labels: np.ndarray  # [cases] int64: an index into the schema's classes
    groups: np.ndarray | None = None  # [cases] int64, where cases share one, such as a patient
    numbers: np.ndarray | None = None  # [cases] float64, of a label that is a number
    scores: np.ndarray | None = None  # [cases, scores] float64: see `Schema.compared`
    subgroups: np.ndarray | None = None  # [cases, columns] int64: into `Schema.by`; -1 for none
    # Where results that nobody ordered are filled in:
    filled: np.ndarray | None = None  # [cases, width] bool
    redrawn: np.ndarray | None = None  # [cases, draws - 1, width]: `values` in the other draws
    repeated: np.ndarray | None = None  # [cases] bool, where draws are stacked: all but the first
    billed: np.ndarray | None = None  # [cases] float64: what records show was really spent

    @staticmethod
    def unlabelled(values: np.ndarray) -> "Cases":
        return Cases(np.arange(len(values)), values, np.zeros(len(values), dtype=np.int64))

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, rows: np.ndarray | slice) -> "Cases":
        return Cases(**{name: array[rows] for name, array in self._arrays.items()})

    @staticmethod
    def join(parts: list["Cases"]) -> "Cases":
        """With as many draws as they all have."""
        count = min(len(part.draws) for part in parts)
        arrays = [part._with_draws(count)._arrays for part in parts]
        return Cases(**{name: np.concatenate([a[name] for a in arrays]) for name in arrays[0]})

    def _with_draws(self, count: int) -> "Cases":
        if self.redrawn is None:
            return self
        return replace(self, redrawn=self.redrawn[:, : count - 1] if count > 1 else None)

    @property
    def draws(self) -> list["Cases"]:
        """These cases, once for each draw of their filled-in results."""
        if self.redrawn is None:
            return [self]
        every = self.values, *self.redrawn.swapaxes(0, 1)
        return [replace(self, values=values, redrawn=None) for values in every]

    @property
    def as_recorded(self) -> "Cases":
        """With the gaps that the records have."""
        if self.filled is None:
            return self
        values = np.where(self.filled, np.float32(np.nan), self.values)
        return replace(self, values=values, filled=None, redrawn=None)

    @property
    def each_once(self) -> "Cases":
        """For what promises that some number of cases stand behind it."""
        return self if self.repeated is None else self[~self.repeated]

    @property
    def measured(self) -> np.ndarray | None:
        """[cases, width]: the cells that are neither filled in nor repeated. None if all are."""
        if self.filled is None:
            return None
        return ~(self.filled if self.repeated is None else self.filled | self.repeated[:, None])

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
    shift: str | None = None  # in words, if the test cases are later ones or from other sites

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
        (folder / "shift.json").write_text(json.dumps(self.shift), encoding="utf-8")
        for split in SPLITS:
            arrays = getattr(self, split)._arrays
            if arrays["values"].dtype == np.uint8:
                # Raw pixels can be mapped into memory, which Parquet cannot.
                np.save(folder / f"{split}.npy", arrays.pop("values"))
            table = {}
            for name, array in arrays.items():
                column = pa.array(array.ravel())
                for size in array.shape[:0:-1]:
                    column = pa.FixedSizeListArray.from_arrays(column, size)
                table[STORED_AS.get(name, name)] = column
            pq.write_table(pa.table(table), folder / f"{split}.parquet")

    @staticmethod
    def load(folder: Path) -> "Dataset":
        schema = Schema.from_json((folder / "schema.json").read_text(encoding="utf-8"))
        train, validation, test = (_load_cases(folder, split) for split in SPLITS)
        notes = json.loads((folder / "notes.json").read_bytes())
        shift = json.loads((folder / "shift.json").read_bytes())
        return Dataset(schema, train, validation, test, tuple(notes), shift)


def _load_cases(folder: Path, split: str) -> Cases:
    import pyarrow as pa
    import pyarrow.parquet as pq

    table, arrays = pq.read_table(folder / f"{split}.parquet"), {}
    for field in fields(Cases):
        if (name := STORED_AS.get(field.name, field.name)) in table.column_names:
            column, shape = table[name].combine_chunks(), [len(table)]
            while pa.types.is_fixed_size_list(column.type):
                shape.append(column.type.list_size)
                column = column.flatten()
            arrays[field.name] = column.to_numpy(zero_copy_only=False, writable=True).reshape(shape)
    if "values" not in arrays:
        arrays["values"] = np.load(folder / f"{split}.npy", mmap_mode="r")
    return Cases(**arrays)
