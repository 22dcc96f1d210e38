"""The one definition of the steps and their order: for `dvc.yaml`, `afa.fit` and the benchmarks."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from afa.core.dataset import Dataset
from afa.core.folds import training_view
from afa.core.parts import Part, save_part
from afa.core.references import resolve
from afa.core.schema import Schema
from afa.kinds import load_part
from afa.methods import ranking
from afa.methods.catalog import METHODS
from afa.methods.spec import LAST_STAGE, Step

if TYPE_CHECKING:
    from afa.models.training import Run
    from afa.settings import Settings

Results = dict[str, Any]  # by the name of the step


def steps() -> list[Step]:
    """Each after those that it needs."""
    return [ranking.CLASSIFIER, ranking.RANKINGS, ranking.SEQUENCES, *METHODS.values()]


def needed_for(names: Iterable[str], modality: str = "tables") -> list[Step]:
    """These steps and all that they need, in order."""
    needed = set(names)
    for step in reversed(steps()):
        needed |= {*step.reads(modality)} if step.name in needed else set()
    return [step for step in steps() if step.name in needed]


def stages() -> dict[str, list[Step]]:
    by_stage: dict[str, list[Step]] = {}
    for step in steps():
        by_stage.setdefault(step.stage, []).append(step)
    return by_stage


def inputs_of(stage: str) -> list[Step]:
    """The steps of other stages that it reads. The last stage compares them all."""
    needs = {name for step in stages()[stage] for name in step.needs}
    return [s for s in steps() if s.stage != stage and (s.name in needs or stage == LAST_STAGE)]


def wanted(candidates: Iterable[Step], schema: Schema, settings: "Settings") -> list[Step]:
    return [s for s in candidates if s.is_wanted(schema.modality, getattr(settings, s.stage))]


def run_step(
    step: Step, dataset: Dataset, results: Mapping[str, Any], settings: "Settings", run: "Run"
) -> Any:
    """The step's result, or None if it cannot be had for this data."""
    train = resolve(step.trainers[dataset.schema.modality])
    read = step.reads(dataset.schema.modality)
    inputs = [results[name] if name in read else None for name in step.needs]
    run.reseed()
    return train(*step.given, training_view(dataset), *inputs, getattr(settings, step.stage), run)


def run_steps(
    dataset: Dataset,
    settings: "Settings",
    run: "Run",
    only: Iterable[Step] | None = None,
    given: Mapping[str, Any] | None = None,
    runner: Callable[..., Any] = run_step,
) -> Results:
    """Run the steps that the settings want, by default all; `given` holds earlier results."""
    results = dict(given or {})
    for step in wanted(steps() if only is None else only, dataset.schema, settings):
        if (result := runner(step, dataset, results, settings, run)) is not None:
            results[step.name] = result
    return results


def save_result(step: Step, result: Any, path: Path) -> None:
    if step.stored_as:
        result.save(path)
    else:
        save_part(result, path)


def load_result(step: Step, path: Path, schema: Schema) -> Any:
    return resolve(step.stored_as).load(path) if step.stored_as else load_part(path, schema, Part)
