"""The steps of training and their order: the one definition for `dvc.yaml`, `afa.fit` and the
benchmarks.

    classifier ─┬─ rank ─ sequences ─ stage1 ─ stage2 ─┬─ student ─┬─ select ─ evaluate
                ├─ fixed_list ─ refine ────────────────┘           │
                └─ rivals ─────────────────────────────────────────┘

The top row, up to stage2, is the paper (Guney et al., ICML 2025).
"""

import re
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from importlib import metadata
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any

from afa.core.dataset import Dataset
from afa.core.folds import training_view
from afa.core.parts import METHOD_ENTRY_POINTS, Part
from afa.core.schema import Schema
from afa.core.step import LAST_STAGE, RIVALS_STAGE, MethodSpec, Reference, Step, resolve
from afa.storage.parts import load_part, save_part

if TYPE_CHECKING:
    from afa.models.training import Run
    from afa.settings import Settings

Results = dict[str, Any]  # by the name of the step

OWN_TRAINER = "afa.selectors.own_method:train_own"
NAME = re.compile(r"[A-Za-z]\w{0,39}", re.ASCII)  # it becomes a folder, and part of MLflow's keys

# Code is named and not imported, as most of it needs torch. `select` derives the other methods.
_ABLATED = ("stage1_long", "stage2_random", "stage2_global")
_FOR_BOTH = {
    "rankings": "afa.steps.rank:rank",
    "sequences": "afa.steps.sequences:first_stage_sequences",
    "stage1": "afa.steps.stage1:train_stage1",
    "stage2": "afa.steps.stage2:train_stage2",
    **dict.fromkeys(_ABLATED, "afa.steps.ablation:train_control"),
    "random": "afa.selectors.rankings:random_order",
    "oracle": "afa.selectors.rankings:oracle",
}
_FOR_TABLES = {
    "classifier": "afa.steps.classifier:train_classifier",
    "fixed_list": "afa.selectors.fixed_list:train_fixed_list",
    "refined": "afa.selectors.information_gain.tables:refine",
    "student": "afa.steps.student:train_student",
    "exact_tree": "afa.selectors.rivals.exact_tree:train",
    "naive_bayes": "afa.selectors.rivals.naive_bayes:train",
    "gdfs": "afa.selectors.rivals.gdfs:train_gdfs",
    "dime": "afa.selectors.rivals.dime:train_dime",
    "eddi": "afa.selectors.rivals.eddi:train_eddi",
    "aaco": "afa.selectors.rivals.aaco:train_aaco",
    "dqn": "afa.selectors.rivals.dqn:train_dqn",
}
_FOR_IMAGES = {
    "classifier": "afa.models.images.pretraining:train_classifier",
    "fixed_list": "afa.selectors.patch_list:train_fixed_list",
    "refined": "afa.selectors.information_gain.patches:refine",
    "gdfs": "afa.selectors.rivals.gdfs:train_on_images",
}
_DESCRIPTIONS = {
    "stage1": "The decision transformer, trained on masks that follow the rankings",
    "stage2": "The decision transformer, trained further on its own masks",
    "stage1_long": "Stage 1 alone, with the updates of both stages",
    "stage2_random": "Both stages, trained on a random ranking for each case",
    "stage2_global": "Both stages, trained on one ranking for all: that of the mean attributions",
    "fixed_list": "The same list for everyone, bought to its end",
    "refined": "Buys the most information per price, with a predictor refitted to its purchases",
    "student": "The decision transformer, taught by refined's planner, with its predictor",
    "exact_tree": "The optimal tree for the binned training and validation cases",
    "naive_bayes": "Naive Bayes on binned columns, which buys the most information per price",
    "gdfs": "Greedy dynamic feature selection (Covert et al.)",
    "dime": "Buys the most estimated information per price (Gadgil et al.)",
    "eddi": "Buys the most information per price under a partial VAE (Ma et al.)",
    "aaco": "Imitates a search for sets of features among similar cases (Valancius et al.)",
    "dqn": "Deep Q-learning of what to buy (after Janisch et al.)",
    "stopped_list": "One order for everyone, with the adaptive method's predictor and stop rule",
    "fixed_panel": "One set for everyone, ordered at once",
    "two_step_list": "One set for everyone, and a second for those still in doubt",
    "flowchart": "A chart of at most 15 boxes, distilled from the best other method",
    "random": "A random order for each case",
    "oracle": "Each case's own ranking",
}


def _trainers(name: str) -> dict[str, Reference]:
    code = {"tables": _FOR_BOTH | _FOR_TABLES, "images": _FOR_BOTH | _FOR_IMAGES}
    return {modality: named[name] for modality, named in code.items() if name in named}


def _step(name: str, stage: str, **fields: Any) -> Step:
    return Step(name=name, stage=stage, trainers=_trainers(name), **fields)


def _method(name: str, stage: str, **fields: Any) -> MethodSpec:
    description = _DESCRIPTIONS[name]
    return MethodSpec(
        name=name, stage=stage, trainers=_trainers(name), description=description, **fields
    )


# Each step, its stage, and the steps that it reads.
CLASSIFIER = _step("classifier", "classifier")
RANKINGS = _step(
    "rankings",
    "rank",
    needs=("classifier",),
    file="rankings.parquet",
    stored_as="afa.selectors.rankings:Rankings",
)
SEQUENCES = _step(
    "sequences",
    "sequences",
    needs=("classifier", "rankings"),
    stored_as="afa.steps.sequences:Sequences",
)
STAGE1 = _method("stage1", "stage1", needs=("classifier", "sequences"), imitates=True)
STAGE2 = _method("stage2", "stage2", needs=("stage1", "rankings", "sequences"), imitates=True)
ABLATION = tuple(
    _method(
        name,
        "stage2",
        needs=("classifier", "rankings", "sequences"),
        sections=("stage1",),
        options={"name": name},
        in_subfolder=True,
        enabled=attrgetter("ablation"),
        control=True,
        imitates=True,
    )
    for name in _ABLATED
)
FIXED_LIST = _method("fixed_list", "fixed_list", needs=("classifier",), adapts=False, stops=False)
RIVALS = (
    _method("exact_tree", RIVALS_STAGE, self_contained=True),
    _method("naive_bayes", RIVALS_STAGE, needs=("classifier",)),
    _method("gdfs", RIVALS_STAGE, needs=("classifier",)),
    _method("dime", RIVALS_STAGE),
    _method("eddi", RIVALS_STAGE),
    _method("aaco", RIVALS_STAGE),
    _method("dqn", RIVALS_STAGE),
)
REFINED = _method(
    "refined", "refine", needs=("classifier", "fixed_list"), enabled=attrgetter("enabled")
)
STUDENT = _method("student", "student", needs=("stage2", "refined"), enabled=attrgetter("enabled"))
DERIVED = (
    _method("stopped_list", LAST_STAGE, adapts=False),
    _method("fixed_panel", LAST_STAGE, adapts=False, stops=False),
    _method("two_step_list", LAST_STAGE, adapts=False),
    _method("flowchart", LAST_STAGE, adapts=False, stops=False),
)
CONTROLS = (
    _method("random", LAST_STAGE, needs=("classifier",), control=True),
    _method(
        "oracle",
        LAST_STAGE,
        needs=("rankings", "sequences", "stage1"),
        control=True,
        caveat="not achievable: it uses the label",
    ),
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
_EARLIER = (STAGE1, STAGE2, *ABLATION, FIXED_LIST, *RIVALS)
_LATER = (REFINED, STUDENT, *DERIVED, *CONTROLS)
TAKEN_NAMES = {"all_features", *(step.name for step in (*_SHARED, *_EARLIER, *_LATER))}
_INSTALLED = [
    own_spec(name, entry, f"A method of the package {entry.module.partition('.')[0]}")
    for name, entry in installed_methods().items()
    if name not in TAKEN_NAMES
]
METHODS = {spec.name: spec for spec in (*_EARLIER, *_INSTALLED, *_LATER)}


def steps() -> list[Step]:
    return [*_SHARED, *METHODS.values()]


def needed_for(names: Iterable[str]) -> list[Step]:
    """These steps and all that they need, in order."""
    needed = set(names)
    for step in reversed(steps()):
        if step.name in needed:
            needed.update(step.needs)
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
    inputs = [results[name] for name in step.needs]
    section = _section(step, settings)
    others = {name: getattr(settings, name) for name in step.sections}
    run.effort = settings.effort if dataset.schema.image else 1.0
    run.reseed()
    return train(training_view(dataset), *inputs, section, run, **others, **step.options)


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
        if not all(name in results for name in step.needs):  # one of them is switched off
            continue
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
