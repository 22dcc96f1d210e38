"""The stage `select`: calibrate, fit stop rules, choose the policy, and set up the comparisons.

All that is fitted or picked after training happens here, on held-out cases. `evaluate` only runs
the methods in the `Selection` on test cases.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from afa.choosing.baselines import fit_practice, fit_score_rules
from afa.choosing.candidates import fixed_rounds, stopped_list
from afa.choosing.choice import Choice
from afa.choosing.frontier import Limits
from afa.choosing.selection import (
    FIXED_LIST,
    FIXED_PANEL,
    FLOWCHART,
    STOPPED_LIST,
    TWO_STEP_LIST,
    Contrast,
    Selection,
)
from afa.choosing.settings import EvaluateSettings
from afa.choosing.stability import stability_of
from afa.core.dataset import Dataset
from afa.core.folds import training_view
from afa.core.method import Method
from afa.core.prices import to_units
from afa.core.saved_method import SavedMethod
from afa.core.step import MethodSpec
from afa.core.training_profile import TrainingProfile
from afa.graph import CLASSIFIER, METHODS, REFINED
from afa.metrics.sweeps import sample_cases
from afa.models.cross_fitting import shared_folds
from afa.policy import Policy
from afa.selectors.flowchart.distilling import flowchart_candidate, has_flowchart, protocol_of
from afa.selectors.lists import list_of
from afa.stopping.fitting import with_rounds, with_stop_rule
from afa.stopping.sensitivity import require_kept_promise

PANEL_CASES = 2000
ROUND_COUNTS = (1, 2, 3)  # that the report compares


def choose(
    dataset: Dataset,
    results: Mapping[str, Any],
    settings: EvaluateSettings,
    seed: int,
    specs: Mapping[str, MethodSpec] = METHODS,
    imposed: str | None = None,
) -> Choice:
    """The one list of candidates: the trained methods in `results`, and those of `specs` that are
    derived from them. The method that is `imposed` is saved in any case.
    """
    view, schema, candidates = training_view(dataset), dataset.schema, {}
    # The last adaptive method is preferred, and that is not to be the student of `refined`.
    for name, spec in sorted(specs.items(), key=lambda item: item[0] == REFINED.name):
        if trained := results.get(name):
            if not spec.self_contained:
                trained = with_stop_rule(trained, view, seed, spec.stops)
            candidates[name] = with_rounds(trained, view, schema.rounds, seed, spec.stops)
    classifier = results[CLASSIFIER.name]
    choice = Choice(
        dataset,
        candidates,
        classifier.complete,
        settings,
        complete_by_fold=classifier.complete_by_fold,
        seed=seed,
        specs=specs,
        imposed=imposed,
    )
    return with_derived(choice)


def with_derived(choice: Choice) -> Choice:
    """Adds the stopped list, and those that a ward can follow by hand, where they apply."""
    view, schema, seed = choice.view, choice.dataset.schema, choice.seed
    candidates, specs, imposed = choice.candidates, choice.specs, choice.imposed
    # Later methods build on earlier ones, so the last has the pooled predictor if any has.
    adaptive, pooled = candidates[choice.adaptive], candidates[choice.adaptive_names[-1]]
    fixed = candidates[FIXED_LIST]
    if STOPPED_LIST not in candidates:
        candidates[STOPPED_LIST] = stopped_list(view, fixed, adaptive, pooled, seed)
    stopped = candidates[STOPPED_LIST]

    in_rounds = schema.rounds or schema.minutes or imposed in (FIXED_PANEL, TWO_STEP_LIST)
    if in_rounds and (names := [n for n in (FIXED_PANEL, TWO_STEP_LIST) if n in specs]):
        cases = sample_cases(choice.aim.cases, PANEL_CASES)
        planned = candidates[_planned(choice)]
        panel, two_steps = fixed_rounds(view, fixed, stopped, planned, cases, seed)
        candidates |= {name: panel if name == FIXED_PANEL else two_steps for name in names}
    if FLOWCHART in specs and has_flowchart(schema):
        folds = shared_folds([adaptive, fixed, stopped], view)
        # Under limits that owe nothing to the cases that set a real threshold.
        leader, limits = choice.candidate(choice.leader), choice.own_limits(choice.leader)
        teacher = choice.aim.limited_for_choice(leader, limits)
        candidates[FLOWCHART] = flowchart_candidate(teacher, folds)
    return choice


def chosen_policy(choice: Choice) -> Policy:
    return Policy(_as_saved(choice), choice.chosen)


def _as_saved(choice: Choice) -> Method:
    """At the operating point that the report describes."""
    method, dataset = choice.limited(choice.chosen), choice.dataset
    if not dataset.schema.columns:  # images have no profile or protocol
        return method
    require_kept_promise(method, dataset.validation, dataset.train)
    # A chart that was distilled from the leader describes no other policy.
    chart = (
        choice.candidates.get(FLOWCHART) if choice.chosen in (choice.leader, FLOWCHART) else None
    )
    return replace(
        SavedMethod.of(method),
        profile=TrainingProfile.of(dataset.schema, dataset.development.as_recorded),
        curves=choice.curves(),
        protocol=protocol_of(method, dataset, chart),
        practice=fit_practice(choice),
        score_rules=fit_score_rules(choice),
    )


def selection(choice: Choice) -> Selection:
    aim, target, saved = choice.aim, choice.target(choice.chosen), _as_saved(choice)
    names = [name for name in choice.specs if name in choice.candidates]
    savable = [name for name in names if not choice.specs[name].control]
    shown = dict.fromkeys([choice.chosen, choice.adaptive, STOPPED_LIST, FIXED_LIST])
    return Selection(
        aim=aim.name,
        chosen=choice.chosen,
        adaptive=choice.adaptive,
        wanted=choice.wanted,
        target=target,
        tolerance=aim.tolerance,
        cases=len(aim.cases.each_once),
        methods={name: choice.candidate(name).final() for name in names},
        objectives={name: float(choice.losses(name, choice.validation).mean()) for name in savable},
        limited={name: choice.limited(name) for name in shown},
        short_of_target=[name for name in shown if not choice.frontier(name).reaches(target)],
        lists={name: _listed(choice, name) for name in (FIXED_LIST, STOPPED_LIST)},
        no_purchase=choice.limited(STOPPED_LIST, Limits(0)),
        complete_threshold=aim.complete_threshold(choice.complete),
        stopping=_contrasts(choice, STOPPED_LIST, baseline=FIXED_LIST),
        adapting=_contrasts(choice, choice.adaptive, baseline=STOPPED_LIST),
        by_rounds=_by_rounds(choice),
        saved=saved,
        stability=stability_of(saved, choice.dataset.development),
    )


def _planned(choice: Choice) -> str:
    """The leader, unless that is the fixed list, which has no use for a second round."""
    return choice.leader if choice.specs[choice.leader].stops else choice.adaptive


def _listed(choice: Choice, name: str) -> list[str]:
    """In the list's order, the features that some held-out case gets to."""
    method = choice.limited(name)
    bought = set(method.run(choice.aim.cases).order.ravel().tolist())
    order = list_of(method).at(to_units(method.budget))
    return [method.schema.features[index].name for index in order if index in bought]


def _contrasts(choice: Choice, name: str, baseline: str) -> list[Contrast]:
    """Where the method's curve levels off; and under its recommended limits, as a flat curve
    levels off before a case could stop or leave the order.
    """
    own, other = choice.frontier(name), choice.frontier(baseline).without_margins()
    recommended = choice.limits(name)
    if choice.aim.mean_budget:  # the user has named the spend
        qualities = {recommended: own.score_at(recommended)}
    else:
        limits, quality = own.levelling_off(choice.aim.tolerance)
        qualities = {choice.for_refit(name, limits): quality}
        qualities.setdefault(recommended, choice.target(choice.chosen))

    def baseline_at(limits: Limits) -> Method:
        return choice.limited(baseline, choice.for_refit(baseline, limits))

    contrasts = []
    for limits, quality in qualities.items():
        mix = other.best_for(own.spend_at(limits))
        contrast = Contrast(
            method=choice.limited(name, limits),
            equal_spend=[baseline_at(at) for at in mix],
            shares=list(mix.values()),
            equal_quality=baseline_at(other.cheapest(quality)),
        )
        contrasts.append(contrast)
    return contrasts


def _by_rounds(choice: Choice) -> list[tuple[str, Method]]:
    """The panel, the two-step list, and one method with ever more rounds; each by its name."""
    if not {FIXED_PANEL, TWO_STEP_LIST} <= choice.candidates.keys():
        return []
    name, counts = _planned(choice), sorted({*ROUND_COUNTS, choice.view.schema.rounds or 1})
    found = [(fixed, choice.limited(fixed)) for fixed in (FIXED_PANEL, TWO_STEP_LIST)]
    return found + [(name, choice.in_rounds(name, count)) for count in (*counts, None)]
