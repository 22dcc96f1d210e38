"""Running the graph in memory, with a user's own method or predictor if there is one."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import torch
from threadpoolctl import threadpool_limits

from afa import graph
from afa.choosing.selection import FIXED_LIST, FLOWCHART, STOPPED_LIST
from afa.core.dataset import Dataset
from afa.core.errors import InputError, naming_lack_of_memory
from afa.core.step import MethodSpec, Step
from afa.graph import CLASSIFIER, METHODS, NAME, REFINED, TAKEN_NAMES, own_spec
from afa.models.cross_fitting import Candidate, CrossFitted
from afa.models.training import Run, choose_device
from afa.policy import Policy, method_of
from afa.selectors.flowchart.distilling import has_flowchart
from afa.selectors.own_method import checked
from afa.settings import Settings
from afa.steps.select import choose, chosen_policy

_CANDIDATES = [name for name, spec in METHODS.items() if not spec.control]


@contextmanager
def _without_spinning_threads() -> Iterator[None]:
    """Idle OpenMP threads spin, which beside another busy job slows training many times over.

    OpenMP reads how to wait only as it loads, so unless the user has said so, one thread trains.
    """
    import lightgbm  # noqa: F401  (only libraries that are loaded can be limited)

    threads = torch.get_num_threads()
    limit = None if os.environ.get("OMP_WAIT_POLICY", "").lower() == "passive" else 1
    with threadpool_limits(limit):
        torch.set_num_threads(limit or threads)
        try:
            yield
        finally:
            torch.set_num_threads(threads)


@_without_spinning_threads()
@naming_lack_of_memory("training")
def train_policy(
    dataset: Dataset, settings: Settings, seed: int, *, method: Any, estimator: Any, verbose: bool
) -> Policy:
    steps, settings, imposed = _plan(method, settings)
    if estimator is not None:
        steps = _around(estimator, steps)
    specs = {step.name: step for step in steps if isinstance(step, MethodSpec)}
    if imposed == FLOWCHART and not (FLOWCHART in specs and has_flowchart(dataset.schema)):
        raise InputError("a flowchart ends in classes, and decides them without an `estimator`")
    run = Run(seed, choose_device(settings.device, dataset.schema), progress=verbose)
    # Training seeds torch; the caller's random numbers go on as they would have.
    with torch.random.fork_rng(devices=[run.device] if run.device.type == "cuda" else []):
        results = graph.run_steps(dataset, settings, run, steps)
        if imposed and METHODS.get(imposed) not in graph.DERIVED and imposed not in results:
            raise InputError(
                f"the method {imposed!r} cannot be trained here: it decides a class by its own "
                "probabilities, and its search must fit `rivals.exact_tree.max_states`"
            )
        if estimator is not None:
            listed = results[FIXED_LIST]
            results |= {n: _deciding_as(listed, results[n]) for n in specs if n in results}
        choice = choose(dataset, results, settings.evaluate, seed, specs, imposed)
        policy = chosen_policy(choice)
    if verbose:
        saved = method_of(policy)
        limits = f"a budget of {saved.budget:.15g}"
        if saved.stop.level:
            limits += f"; a case stops once {saved.sure_at(saved.stop.level).description}"
        print(f"Chose {choice.chosen}, with {limits}.", file=sys.stderr)
    return policy


def _plan(method: Any, settings: Settings) -> tuple[list[Step], Settings, str | None]:
    """The steps to run, settings that want them, and the method that is saved in any case."""
    if method is None:
        return graph.needed_for(_CANDIDATES), settings, None
    if isinstance(method, str):
        return *_steps_for([method], settings), method
    if isinstance(method, list | tuple):
        return *_steps_for(list(method), settings), None
    own = _spec_of(method)
    trained = [name for name in _CANDIDATES if METHODS[name].trainers and name != own.name]
    classifier, *others = graph.needed_for([*trained, STOPPED_LIST])
    settings = _with(settings, "rivals", methods=(*settings.rivals.methods, own.name))
    return [classifier, own, *others], settings, own.name  # early, so that a fault shows at once


def _steps_for(names: list[str], settings: Settings) -> tuple[list[Step], Settings]:
    """Only what these methods, the lists and any further rivals in the settings need."""
    if unknown := [name for name in names if name not in _CANDIDATES]:
        raise InputError(f"there is no method {unknown[0]!r}; choose from {', '.join(_CANDIDATES)}")
    names = names + [n for n in settings.rivals.methods if n not in Settings().rivals.methods]
    if any(METHODS[name] in graph.DERIVED for name in names):  # they take its predictor
        names.append(REFINED.name)
    settings = _with(_with(settings, "refine", enabled=True), "student", enabled=True)
    settings = _with(settings, "rivals", methods=tuple(names))
    return graph.needed_for([FIXED_LIST, STOPPED_LIST, *names]), settings


def _around(estimator: Any, steps: list[Step]) -> list[Step]:
    """The classifier step fits it. Methods that have their own probabilities cannot use it."""
    unfit = {FLOWCHART, *(name for name, spec in METHODS.items() if spec.self_contained)}
    classifier = replace(CLASSIFIER, options={"estimator": estimator})
    return [classifier if step is CLASSIFIER else step for step in steps if step.name not in unfit]


def _spec_of(method: Any) -> MethodSpec:
    name = getattr(method, "name", getattr(method, "__name__", type(method).__name__).lstrip("_"))
    if not isinstance(name, str) or not NAME.fullmatch(name) or name in TAKEN_NAMES:
        raise InputError(
            f"{name!r} cannot name a method of your own: give it a `name` of up to 40 letters, "
            "digits and _ that afa does not use"
        )
    return own_spec(name, checked(name, method), "The user's own method")


def _with(settings: Settings, section: str, **changes: Any) -> Settings:
    """Unchecked, as a user's own method is not among the rivals that the settings know."""
    changed = getattr(settings, section).model_copy(update=changes)
    return settings.model_copy(update={section: changed})


def _deciding_as(listed: Candidate, method: Candidate) -> Candidate:
    """`method`'s selector, with the predictor of `listed`."""
    out_of_fold = CrossFitted(method.out_of_fold().selector, listed.out_of_fold().predictor)
    if method.cross_fitted:
        out_of_fold = replace(out_of_fold, ids=method.cross_fitted.ids)
    return Candidate(method.schema, method.selector, listed.predictor, cross_fitted=out_of_fold)
