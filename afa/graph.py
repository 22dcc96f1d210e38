"""The steps of training and their order: the one definition for `dvc.yaml`, `afa.fit` and the
benchmarks.

    classifier ─┬─ rank ─ sequences ─ stage1 ─ stage2 ─┐    the paper (Guney et al., ICML 2025)
                ├─ fixed_list ─ refine ────────────────┼─ select ─ evaluate
                └─ rivals ─────────────────────────────┘
"""

import re
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, Any

from afa.core.dataset import Dataset
from afa.core.folds import training_view
from afa.core.parts import METHOD_ENTRY_POINTS, Part
from afa.core.schema import Schema
from afa.core.step import LAST_STAGE, MethodSpec, Reference, Step, resolve
from afa.storage.parts import load_part, save_part

if TYPE_CHECKING:
    from afa.models.training import Run
    from afa.settings import Settings

Results = dict[str, Any]  # by the name of the step

OWN_TRAINER = "afa.selectors.own_method:train_own"
NAME = re.compile(r"[A-Za-z]\w{0,39}", re.ASCII)  # it becomes a folder, and part of MLflow's keys


def _by_modality(tables: Reference, images: Reference | None = None) -> dict[str, Reference]:
    return {"tables": tables, "images": images or tables}


CLASSIFIER = Step(
    name="classifier",
    stage="classifier",
    trainers=_by_modality(
        "afa.steps.classifier:train_classifier", "afa.models.images.pretraining:train_classifier"
    ),
)
RANKINGS = Step(
    name="rankings",
    stage="rank",
    needs=("classifier",),
    trainers=_by_modality("afa.steps.rank:rank"),
    file="rankings.parquet",
    stored_as="afa.selectors.rankings:Rankings",
)
SEQUENCES = Step(
    name="sequences",
    stage="sequences",
    needs=("classifier", "rankings"),
    trainers=_by_modality("afa.steps.sequences:first_stage_sequences"),
    stored_as="afa.steps.sequences:Sequences",
)
STAGE1 = MethodSpec(
    name="stage1",
    description="The decision transformer, trained on masks that follow the rankings",
    stage="stage1",
    needs=("classifier", "sequences"),
    trainers=_by_modality("afa.steps.stage1:train_stage1"),
    imitates=True,
)
STAGE2 = MethodSpec(
    name="stage2",
    description="The decision transformer, trained further on its own masks",
    stage="stage2",
    needs=("stage1", "rankings", "sequences"),
    trainers=_by_modality("afa.steps.stage2:train_stage2"),
    imitates=True,
)
FIXED_LIST = MethodSpec(
    name="fixed_list",
    description="The same list for everyone, bought to its end",
    stage="fixed_list",
    needs=("classifier",),
    trainers=_by_modality(
        "afa.selectors.fixed_list:train_fixed_list", "afa.selectors.patch_list:train_fixed_list"
    ),
    adapts=False,
    stops=False,
)
REFINED = MethodSpec(
    name="refined",
    description="Buys the most information per price, with a predictor refitted to its purchases",
    stage="refine",
    needs=("classifier", "fixed_list"),
    trainers=_by_modality(
        "afa.selectors.information_gain.tables:refine",
        "afa.selectors.information_gain.patches:refine",
    ),
    enabled=lambda settings: settings.enabled,
)
RIVALS = (
    MethodSpec(
        name="exact_tree",
        description="The optimal tree for the binned training and validation cases",
        trainers={"tables": "afa.selectors.rivals.exact_tree:train"},
        finished=True,
    ),
    MethodSpec(
        name="gdfs",
        description="Greedy dynamic feature selection (Covert et al.)",
        needs=("classifier",),
        unread={"tables": ("classifier",)},
        trainers=_by_modality(
            "afa.selectors.rivals.gdfs:train_gdfs", "afa.selectors.rivals.gdfs:train_on_images"
        ),
    ),
    MethodSpec(
        name="dime",
        description="Buys the most estimated information per price (Gadgil et al.)",
        trainers={"tables": "afa.selectors.rivals.dime:train_dime"},
    ),
    MethodSpec(
        name="eddi",
        description="Buys the most information per price under a partial VAE (Ma et al.)",
        trainers={"tables": "afa.selectors.rivals.eddi:train_eddi"},
    ),
    MethodSpec(
        name="aaco",
        description="Imitates a search for sets of features among similar cases (Valancius et al.)",
        trainers={"tables": "afa.selectors.rivals.aaco:train_aaco"},
    ),
    MethodSpec(
        name="dqn",
        description="Deep Q-learning of what to buy (after Janisch et al.)",
        trainers={"tables": "afa.selectors.rivals.dqn:train_dqn"},
    ),
)
STOPPED_LIST = MethodSpec(
    name="stopped_list",
    description="One order for everyone, with the adaptive method's predictor and stop rule",
    stage=LAST_STAGE,
    adapts=False,
)
BY_HAND = (
    MethodSpec(
        name="fixed_panel",
        description="One set for everyone, ordered at once",
        stage=LAST_STAGE,
        adapts=False,
        stops=False,
    ),
    MethodSpec(
        name="two_step_list",
        description="One set for everyone, and a second for those still in doubt",
        stage=LAST_STAGE,
        adapts=False,
    ),
    MethodSpec(
        name="flowchart",
        description="A chart of at most 15 boxes, distilled from the best other method",
        stage=LAST_STAGE,
        adapts=False,
        stops=False,
    ),
)
RANDOM = MethodSpec(
    name="random",
    description="A random order for each case",
    stage=LAST_STAGE,
    needs=("classifier",),
    trainers=_by_modality("afa.selectors.rankings:random_order"),
    control=True,
)
ORACLE = MethodSpec(
    name="oracle",
    description="Each case's own ranking",
    stage=LAST_STAGE,
    needs=("rankings", "sequences", "stage1"),
    trainers=_by_modality("afa.selectors.rankings:oracle"),
    control=True,
    caveat="not achievable: it uses the label",
)


def own_spec(name: str, method: Any, description: str) -> MethodSpec:
    """`method` is a user's object, or its entry point."""
    return MethodSpec(
        name=name,
        description=description,
        needs=("classifier",),
        trainers={"tables": OWN_TRAINER},
        options={"name": name, "method": method},
    )


@cache
def installed_methods() -> dict[str, metadata.EntryPoint]:
    """By name. None of their code is imported here."""
    entries = metadata.entry_points(group=METHOD_ENTRY_POINTS)
    return {e.name: e for e in sorted(entries, key=lambda e: e.name) if NAME.fullmatch(e.name)}


# Each comes after those that it needs. Installed methods go between the two last groups.
_SHARED = (CLASSIFIER, RANKINGS, SEQUENCES)
_EARLIER = (STAGE1, STAGE2, FIXED_LIST, *RIVALS)
_LATER = (REFINED, STOPPED_LIST, *BY_HAND, RANDOM, ORACLE)
TAKEN_NAMES = {"all_features", *(step.name for step in (*_SHARED, *_EARLIER, *_LATER))}
_INSTALLED = [
    own_spec(name, entry, f"A method of the package {entry.module.partition('.')[0]}")
    for name, entry in installed_methods().items()
    if name not in TAKEN_NAMES
]
METHODS = {spec.name: spec for spec in (*_EARLIER, *_INSTALLED, *_LATER)}


def steps() -> list[Step]:
    return [*_SHARED, *METHODS.values()]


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
    return [s for s in candidates if s.is_wanted(schema.modality, _section(s, settings))]


def _section(step: Step, settings: "Settings") -> Any:
    return settings.evaluate if step.stage == LAST_STAGE else getattr(settings, step.stage)


def run_step(
    step: Step, dataset: Dataset, results: Mapping[str, Any], settings: "Settings", run: "Run"
) -> Any:
    """The step's result, or None if it cannot be had for this data."""
    train = resolve(step.trainers[dataset.schema.modality])
    read = step.reads(dataset.schema.modality)
    inputs = [results[name] if name in read else None for name in step.needs]
    section = _section(step, settings)
    run.reseed()
    return train(training_view(dataset), *inputs, section, run, **step.options)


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
