"""One data set and seed, trained in this process with the pipeline's functions and defaults.

Every stage is kept in a folder with its CPU time, so that a long benchmark can be resumed.
"""

import argparse
import json
import resource
import tempfile
import time
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch

import afa.registry  # noqa: F401
from afa.all_settings import Settings
from afa.core.dataset import Dataset
from afa.core.method import Method
from afa.core.parts import Part, load_part, save_part
from afa.evaluation.comparison import finish_all
from afa.evaluation.scoring import measure
from afa.methods.fixed_list.tables import train_fixed_list
from afa.methods.ranking.rankers import rank
from afa.methods.ranking.rankings import Rankings
from afa.methods.ranking.sequences import Sequences, first_stage_sequences
from afa.methods.ranking.stage1 import train_stage1
from afa.methods.ranking.stage2 import train_stage2
from afa.methods.refine.tables import refine
from afa.methods.rivals.training import RIVALS, train_rivals
from afa.models.classifier import Classifier, train_classifier
from afa.models.training import Run
from afa.reading.loading import load_dataset
from afa.reading.spec import DatasetSpec

DEFAULTS = Settings()


class Cell:
    def __init__(
        self, folder: Path, source: DatasetSpec | Dataset, seed: int, settings: Settings = DEFAULTS
    ) -> None:
        self.folder, self.source, self.seed, self.settings = folder, source, seed, settings
        self.run = Run(seed)
        folder.mkdir(parents=True, exist_ok=True)

    @cached_property
    def dataset(self) -> Dataset:
        if isinstance(self.source, Dataset):
            return self.source
        return load_dataset(self.source, self.seed, self.folder, self.folder / "scratch")[0]

    def stage(self, name: str, kind: Any, function: Callable[..., Any], *inputs: Any) -> Any:
        path, record = self.folder / name, self.folder / f"{name}.json"
        is_part = issubclass(kind, Part)
        if not record.exists():
            dataset, start = self.dataset, time.process_time()
            result = function(dataset, *inputs, self.run)
            seconds = time.process_time() - start
            save_part(result, path) if is_part else result.save(path)
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
            record.write_text(json.dumps({"cpu_seconds": seconds, "peak_gb": peak}))
        return load_part(path, self.dataset.schema, kind) if is_part else kind.load(path)

    def usage(self, name: str) -> dict[str, float]:
        return json.loads((self.folder / f"{name}.json").read_text())

    def classifier(self) -> Classifier:
        return self.stage("classifier", Classifier, train_classifier, self.settings.classifier)

    def rankings(self, ranker: str) -> Rankings:
        settings = self.settings.rank.model_copy(update={"tables": ranker})
        return self.stage(f"rank-{ranker}", Rankings, rank, self.classifier(), settings)

    def sequences(self, ranker: str) -> Sequences:
        inputs = self.classifier(), self.rankings(ranker), self.settings.sequences
        return self.stage(f"sequences-{ranker}", Sequences, first_stage_sequences, *inputs)

    def stage1(self, ranker: str = "tree_shap", stretch: float = 1.0) -> Method:
        usual = self.settings.stage1.tables
        longer = {key: round(getattr(usual, key) * stretch) for key in ("epochs", "max_updates")}
        settings = self.settings.stage1.model_copy(
            update={"tables": usual.model_copy(update=longer)}
        )
        inputs = self.classifier(), self.sequences(ranker), settings
        return self.stage(f"stage1-{ranker}-{stretch}", Method, train_stage1, *inputs)

    def stage2(self, ranker: str = "tree_shap") -> Method:
        inputs = self.stage1(ranker), self.rankings(ranker), self.sequences(ranker)
        return self.stage(
            f"stage2-{ranker}",
            Method,
            lambda *a: train_stage2(*a)[0],
            *inputs,
            self.settings.stage2,
        )

    def fixed_list(self) -> Method:
        inputs = self.classifier(), self.settings.fixed_list
        return self.stage("fixed_list", Method, train_fixed_list, *inputs)

    def refined(self) -> Method:
        inputs = self.classifier(), self.stage2(), self.fixed_list(), self.settings.refine
        return self.stage("refined", Method, refine, *inputs)

    def rival(self, name: str) -> Method:
        return self.stage(name, Method, RIVALS[name], self.classifier(), self.settings.rivals)

    def default_methods(self) -> dict[str, Method]:
        names = ("stage1", "stage2", "fixed_list", "refined")
        rivals = train_rivals(self.dataset, self.classifier(), self.settings.rivals, self.run)
        return {name: getattr(self, name)() for name in names} | rivals

    def finished(self, methods: dict[str, Method]) -> dict[str, Method]:
        return finish_all(self.dataset, methods, self.seed)

    def shares(self, name: str, method: Callable[[], Method], split: str = "test") -> np.ndarray:
        """Each case's share in `mean_score`: [cases]."""
        path = self.folder / f"{name}-{split}.npy"
        if not path.exists():
            cases, budgets = getattr(self.dataset, split), self.dataset.schema.curve_budgets
            np.save(path, measure(method(), cases, budgets).shares().mean(axis=1))
        return np.load(path)


def run_parts(description: str, parts: list[Callable[[Path, list[int]], None]]) -> None:
    """The command line of a benchmark. Each part gets the work folder and the seeds."""
    by_name = {part.__name__: part for part in parts}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--parts", nargs="+", choices=by_name, default=list(by_name))
    parser.add_argument("--seeds", nargs="+", type=int, default=list(range(5)))
    parser.add_argument("--work", type=Path, help="keep the stages here, and resume from them")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as scratch:
        for name in arguments.parts:
            by_name[name](arguments.work or Path(scratch), arguments.seeds)


def print_table(title: str, header: list[str], rows: list[list[str]]) -> None:
    print(f"\n{title}\n")
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(row) + " |", flush=True)


def verdict(met: bool) -> str:
    return "met" if met else "missed"
