"""Running the graph in memory, with a user's own method or predictor if there is one."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch

from afa import graph
from afa.core.dataset import Dataset
from afa.core.errors import InputError
from afa.core.folds import training_view
from afa.evaluation.choice import choose
from afa.evaluation.results import FIXED_LIST, STOPPED_LIST
from afa.methods.catalog import METHODS, TAKEN_NAMES
from afa.methods.own_method import NAME, own_spec
from afa.methods.own_method.training import checked
from afa.methods.ranking import CLASSIFIER, RANKINGS
from afa.methods.refine import REFINED
from afa.methods.spec import LAST_STAGE, RIVALS_STAGE, MethodSpec, Step
from afa.models.training import Run, choose_device
from afa.policy import Policy
from afa.protocol.distilling import with_protocol
from afa.settings import Settings


def train_policy(
    dataset: Dataset, settings: Settings, seed: int, *, method: Any, estimator: Any, verbose: bool
) -> Policy:
    steps, own, imposed = graph.steps(), None, None
    if isinstance(method, list | tuple):
        steps, settings = _steps_for(method, settings)
    elif isinstance(method, str):
        enabled = {"refine": settings.refine.model_copy(update={"enabled": True})}
        (steps, settings), imposed = (
            _steps_for([method], settings.model_copy(update=enabled)),
            method,
        )
    elif method is not None:
        own = _spec_of(method)
        imposed = own.name
    steps = [step for step in steps if step.stage != LAST_STAGE]
    run = Run(seed, choose_device(settings.device), progress=verbose)
    # Training seeds torch; the caller's random numbers go on as they would have.
    with torch.random.fork_rng(devices=[run.device] if run.device.type == "cuda" else []):
        results = graph.run_steps(dataset, settings, run, [CLASSIFIER])
        if own:  # first, so that a fault in it shows at once
            results[own.name] = graph.run_step(own, dataset, results, settings, run)
        specs = ({own.name: own} if own else {}) | {
            n: s for n, s in METHODS.items() if not own or n != own.name
        }
        steps = [step for step in steps if step.name not in results]
        if estimator is None:
            results = graph.run_steps(dataset, settings, run, steps, results)
        else:
            results = _run_for(estimator, dataset, settings, run, steps, results, specs)
        if imposed not in (None, STOPPED_LIST, *results):
            raise InputError(
                f"the method {imposed!r} cannot be trained here: it decides a class by its own "
                "probabilities, and its search must fit `rivals.exact_tree.max_states`"
            )
        choice = choose(dataset, results, settings.evaluate, seed, specs, imposed)
        if verbose and choice.aim.name == "score":
            limits = choice.limits(choice.chosen)
            stop = "width" if dataset.schema.numbers else "confidence"
            advice = f"start(budget={limits.budget:.15g}, {stop}={limits.stop})"
            print(f"Chose {choice.chosen}; {advice} keeps its quality for least.", file=sys.stderr)
        policy = with_protocol(choice.to_save(), dataset)
    return Policy(replace(policy, cross_fitted=None), choice.chosen)


def _spec_of(method: Any) -> MethodSpec:
    name = getattr(method, "name", getattr(method, "__name__", type(method).__name__).lstrip("_"))
    if not isinstance(name, str) or not NAME.fullmatch(name) or name in TAKEN_NAMES:
        raise InputError(
            f"{name!r} cannot name a method of your own: give it a `name` of up to 40 letters, "
            "digits and _ that afa does not use"
        )
    return own_spec(name, checked(name, method), "The user's own method")


def _steps_for(names: Sequence[str], settings: Settings) -> tuple[list[Step], Settings]:
    """Only what these methods, the lists and any further rivals in the settings need."""
    usable = [other for other, spec in METHODS.items() if not spec.control]
    if unknown := [name for name in names if name not in usable]:
        raise InputError(f"there is no method {unknown[0]!r}; choose from {', '.join(usable)}")
    listed = [n for n in settings.rivals.methods if n not in Settings().rivals.methods]
    # The stopped list takes the predictor of `refined`.
    trained = [*listed, *(REFINED.name if name == STOPPED_LIST else name for name in names)]
    rivals = tuple(name for name in dict.fromkeys(trained) if METHODS[name].stage == RIVALS_STAGE)
    changes = {"rivals": settings.rivals.model_copy(update={"methods": rivals})}
    return graph.needed_for([FIXED_LIST, *trained]), settings.model_copy(update=changes)


def _run_for(
    estimator: Any,
    dataset: Dataset,
    settings: Settings,
    run: Run,
    steps: list[Step],
    results: graph.Results,
    specs: dict[str, MethodSpec],
) -> graph.Results:
    """The list and the rankings are the model's own, and the other methods build on those."""
    from afa.methods.own_predictor.training import deciding_as, rank_for, train_list

    view = training_view(dataset)
    listed = results[FIXED_LIST] = train_list(estimator, view, results[CLASSIFIER.name], run)
    if RANKINGS in steps:
        results[RANKINGS.name] = rank_for(listed, view, settings.rank, run)
    rest = [s for s in steps if s.name not in results and not getattr(s, "finished", False)]
    results = graph.run_steps(dataset, settings, run, rest, results)
    return {n: deciding_as(listed, found) if n in specs else found for n, found in results.items()}
