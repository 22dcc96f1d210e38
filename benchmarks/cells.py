"""One data set and seed, trained in this process by the steps of `afa.graph`.

Every step is kept in a folder with its CPU time, so that a long benchmark can be resumed.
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

from afa import graph
from afa.choosing.choice import Choice
from afa.core.dataset import Dataset
from afa.core.method import Method
from afa.core.sections import with_overrides
from afa.core.step import LAST_STAGE, RIVALS_STAGE, Step
from afa.metrics.sweeps import outcomes_at
from afa.models.training import Run
from afa.reading.spec import DatasetSpec
from afa.settings import Settings
from afa.steps.evaluate import Evaluator
from afa.steps.ingest import load_dataset
from afa.steps.select import choose, chosen_policy, selection
from pipeline.workspace.workspace import digest_of

DEFAULTS = Settings()


class Cell:
    def __init__(
        self, folder: Path, source: DatasetSpec | Dataset, seed: int, settings: Settings = DEFAULTS
    ) -> None:
        self.folder, self.source, self.seed, self.settings = folder, source, seed, settings
        self.run, self.choice_seconds = Run(seed), 0.0
        folder.mkdir(parents=True, exist_ok=True)

    @cached_property
    def dataset(self) -> Dataset:
        if isinstance(self.source, Dataset):
            return self.source
        return load_dataset(self.source, self.seed, self.folder, self.folder / "scratch")[0]

    def results(self, *names: str) -> graph.Results:
        """Of these steps and all that they need; by default of all that the settings want."""
        steps = graph.needed_for(names) if names else graph.steps()
        steps = [step for step in steps if step.stage != LAST_STAGE]
        settings = self.settings
        if rivals := [s.name for s in steps if s.stage == RIVALS_STAGE and names]:
            settings = self.changed({"rivals": {"methods": rivals}}).settings
        return graph.run_steps(self.dataset, settings, self.run, steps, runner=self._kept)

    def result(self, name: str) -> Any:
        return self.results(name)[name]

    def changed(self, overrides: dict[str, Any]) -> "Cell":
        """With other settings. It shares the stored steps that they do not touch."""
        settings = with_overrides(Settings, self.settings.model_dump(), overrides, "benchmark")
        return Cell(self.folder, self.dataset, self.seed, settings)

    @cached_property
    def choice(self) -> Choice:
        results, start = self.results(), time.process_time()
        choice = choose(self.dataset, results, self.settings.evaluate, self.seed)
        chosen_policy(choice)
        self.choice_seconds = time.process_time() - start
        return choice

    @cached_property
    def evaluator(self) -> Evaluator:
        """For the figures of the report's first screen, which need no hit rate."""
        return Evaluator(
            self.dataset,
            selection(self.choice),
            self.result("classifier"),
            hit_rate=lambda cases, trace: np.nan,
            settings=self.settings.evaluate,
        )

    def usage(self, name: str) -> dict[str, float]:
        return json.loads(self._path(name).with_suffix(".json").read_text())

    def _kept(self, step: Step, *inputs: Any) -> Any:
        path = self._path(step.name)
        if not path.with_suffix(".json").exists():
            start = time.process_time()
            result = graph.run_step(step, *inputs)
            seconds = time.process_time() - start
            if result is not None:
                graph.save_result(step, result, path)
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
            usage = {"cpu_seconds": seconds, "peak_gb": peak}
            path.with_suffix(".json").write_text(json.dumps(usage))
        return graph.load_result(step, path, self.dataset.schema) if path.exists() else None

    def _path(self, name: str) -> Path:
        """Named after the settings of the step and of those before it."""
        step = next(step for step in graph.steps() if step.name == name)
        own = getattr(self.settings, step.stage).model_dump(mode="json", exclude={"methods"})
        key = digest_of([own, *(self._path(need).name for need in step.needs)])
        return self.folder / f"{name}-{key[:8]}"

    def shares(self, name: str, method: Callable[[], Method], split: str = "test") -> np.ndarray:
        """Each case's share in `mean_score`: [cases]."""
        path = self.folder / f"{name}-{split}.npy"
        if not path.exists():
            cases, budgets = getattr(self.dataset, split), self.dataset.schema.curve_budgets
            np.save(path, outcomes_at(method(), cases, budgets).shares().mean(axis=1))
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
