"""The stage `evaluate`: run what `select` has settled on the test cases. No method is fitted."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow.parquet as pq
from tqdm import tqdm

from afa.choosing.aims import at_operating_point
from afa.choosing.selection import EVERYTHING, Contrast, Selection
from afa.choosing.settings import EvaluateSettings
from afa.choosing.stability import stability_of
from afa.core.acquisition import batch_slices
from afa.core.dataset import SPLITS, Cases, Dataset
from afa.core.method import Method, Stopping, penalty_threshold
from afa.core.prices import UNITS_PER_MONEY
from afa.core.state import STOP
from afa.core.stop_rules import log_odds
from afa.core.trace import Trace
from afa.core.training_profile import SavedMethod, TrainingProfile
from afa.graph import METHODS
from afa.metrics import behaviour
from afa.metrics.baselines import baselines_of, differences
from afa.metrics.intervals import Interval, bootstrap
from afa.metrics.measure import Decided, calibration_bins, figures_of, mean_cost, run_policy
from afa.metrics.pooling import pooled
from afa.metrics.results import Evaluation, MethodResult, RoundsRow, Row
from afa.metrics.scores import Measured, Outcomes
from afa.metrics.subgroups import subgroup_results
from afa.metrics.support import Support, support_of
from afa.metrics.sweeps import sample_cases, sweeps
from afa.metrics.traces import open_traces, trace_table
from afa.metrics.verdict import Comparer, Comparison
from afa.models.classifier import Classifier
from afa.running.alerts import rules_in_words
from afa.selectors.lists import departures
from afa.stopping.rounds import AllAtOnce


class _Tested(NamedTuple):
    result: MethodResult
    shares: np.ndarray  # [curve cases]: of `mean_score`
    final: Outcomes  # every test case, at the full budget


@dataclass
class Evaluator:
    dataset: Dataset
    selection: Selection
    classifier: Classifier  # its predictor was pretrained on random masks, so favours no method
    hit_rate: Callable[[Cases, Trace], float]
    settings: EvaluateSettings
    progress: bool = False
    _measured: dict[int, Measured] = field(default_factory=dict)  # by the method's id

    def evaluate(self, traces_path: Path) -> Evaluation:
        dataset, schema, selection = self.dataset, self.dataset.schema, self.selection
        policy = selection.limited[selection.chosen]
        saved, least = SavedMethod.of(policy), selection.no_purchase
        if schema.columns:  # as in the policy's folder, to alert on cases far from these
            profile = TrainingProfile.of(schema, dataset.development.as_recorded)
            saved = replace(saved, profile=profile)
        draws = [run_policy(saved, saved.budget, draw) for draw in dataset.test.draws]
        bare = [run_policy(least, least.budget, draw) for draw in dataset.test.draws]
        trace = policy.run(self._sample)
        paths, path_count = behaviour.common_paths(policy, self._sample, trace)
        withheld = self.support.withheld if self.support else None
        return Evaluation(
            label=schema.label,
            classes=[str(label) for label in schema.classes],
            positive=schema.positive_class if schema.is_binary else None,
            numbers=schema.numbers,
            metric=schema.metric,
            modality=schema.modality,
            budget=schema.budget,
            mean_budget=schema.mean_budget,
            priced=schema.priced,
            has_penalties=schema.has_penalties,
            penalties=schema.penalties,
            sensitivity=schema.sensitivity,
            features=list(schema.features),
            mandatory=list(schema.always),
            rules=rules_in_words(schema),
            cohorts={split: behaviour.cohort(schema, getattr(dataset, split)) for split in SPLITS},
            caveat=" ".join(filter(None, [schema.caveat, withheld])) or None,
            support=self.support,
            notes=list(dataset.notes),
            shift=dataset.shift,
            aim=selection.aim,
            chosen=selection.chosen,
            best_adaptive=selection.adaptive,
            wanted=selection.wanted,
            target=selection.target,
            is_users_target=self.settings.quality is not None,
            users_level=self.settings.stop_level(schema),
            short_of_target=selection.short_of_target,
            lists=selection.lists,
            choice_cases=selection.cases,
            threshold_cases=rule.positives if (rule := policy.stop.sensitivity) else None,
            test_cases=len(dataset.test),
            sampled_cases=len(self._sample),
            methods=self._all_methods(traces_path),
            rows=self.rows(),
            baselines=baselines_of(
                policy, policy.budget, dataset.test, selection.practice, selection.score_rules
            ),
            stopping=self.stopping(),
            adapting=self.adapting(),
            gain_over_nothing=self._comparer.gain_over_nothing(self._measure(policy)),
            by_rounds=pooled([draw._by_rounds() for draw in self._draws]),
            confusion=pooled([decided.confusion for decided in draws]).tolist(),
            untested=pooled(list(map(behaviour.untested, draws, bare))),
            alerts=pooled([figures_of(decided).get("alerts") for decided in draws]),
            calibration=calibration_bins(*draws),
            paths=paths,
            path_count=path_count,
            absences=behaviour.absences(
                policy, dataset.development, self._sample, trace, self.classifier.absence
            ),
            subgroups=subgroup_results(draws, dataset.test),
            stability=stability_of(policy, dataset.development),
        )

    def rows(self) -> dict[str, Row]:
        return pooled([draw._rows() for draw in self._draws])

    @cached_property
    def support(self) -> Support | None:
        """Of the saved policy's figures."""
        policy = self.selection.limited[self.selection.chosen]
        return support_of(policy, self.dataset.test, others=self.dataset.train)

    @cached_property
    def _draws(self) -> list["Evaluator"]:
        """One for each draw of the results that are filled in."""
        if (test := self.dataset.test).redrawn is None:
            return [self]
        return [replace(self, dataset=replace(self.dataset, test=draw)) for draw in test.draws]

    def _rows(self) -> dict[str, Row]:
        methods = self.selection.limited | {"no_purchase": self.selection.no_purchase}
        decided = {name: run_policy(m, m.budget, self.dataset.test) for name, m in methods.items()}
        decided[EVERYTHING] = self.everything
        rows = {name: _row(own, methods.get(name)) for name, own in decided.items()}
        for name in (EVERYTHING, "no_purchase"):
            rows[name].policy_vs_row = differences(decided[self.selection.chosen], decided[name])
        return rows

    def stopping(self) -> Comparison:
        return self._answer(self.selection.stopping, _stopped_early)

    def adapting(self) -> Comparison:
        return self._answer(self.selection.adapting, _left_the_order)

    @cached_property
    def _sample(self) -> Cases:
        return sample_cases(self.dataset.test, self.settings.max_cases)

    @cached_property
    def _curve_cases(self) -> Cases:
        """With prices or rounds each budget is its own run, so curves make do with the sample."""
        prefixes = all(m.budgets_are_prefixes for m in self.selection.methods.values())
        return self.dataset.test if prefixes else self._sample

    @cached_property
    def everything(self) -> Decided:
        """As for any method, a feature that a case cannot have is not charged."""
        schema, test = self.dataset.schema, self.dataset.test
        prices = schema.price_list
        batches = [test.values[rows] for rows in batch_slices(schema, len(test))]
        probabilities = np.concatenate([self.classifier.complete.probabilities(b) for b in batches])
        spent = np.concatenate([schema.bill(b) for b in batches])
        decisions = schema.task.decide(probabilities)
        threshold = penalty_threshold(schema) if schema.is_binary else None
        if (odds := self.selection.complete_threshold) is not None:
            positive, threshold = schema.positive_class, float(1 / (1 + np.exp(-odds)))
            decisions = np.where(log_odds(probabilities, positive) >= odds, positive, 1 - positive)
        return Decided(
            schema,
            budget=prices.total() / UNITS_PER_MONEY,
            threshold=threshold,
            labels=schema.task.truth(test),
            decisions=decisions,
            probabilities=probabilities.astype(np.float64),
            spent=spent / UNITS_PER_MONEY,
            groups=test.groups,
        )

    # Every method over the budgets.

    def _all_methods(self, traces_path: Path) -> dict[str, MethodResult]:
        """The traces and the purchases are those of the first draw."""
        first, *others = self._draws
        with open_traces(traces_path, self.dataset.schema) as traces:
            found = first._methods(traces)
        methods = pooled([found, *(draw._methods(None) for draw in others)])
        for name, result in methods.items():  # each draw lists the features in its own order
            result.purchases = found[name].purchases
        return methods

    def _methods(self, traces: pq.ParquetWriter | None) -> dict[str, MethodResult]:
        names = tqdm(self.selection.methods, "evaluate", disable=not (self.progress and traces))
        tested = {name: self._test(name, traces) for name in names}
        tested[EVERYTHING] = self._test_everything()
        for name, own in tested.items():
            own.result.figures = self._figures(name, tested) | own.result.figures
        return {name: own.result for name, own in tested.items()}

    def _test(self, name: str, traces: pq.ParquetWriter | None) -> _Tested:
        schema, test, method = self.dataset.schema, self.dataset.test, self.selection.methods[name]
        budgets, own, shared, runs = schema.curve_budgets, [], [], []
        for sweep in sweeps(method, self._sample, budgets):
            own.append(sweep.outcomes())
            shared.append(sweep.judged_by(self.classifier.backbone).outcomes())
            runs.append(sweep.last_run())
        trace, by_budget = Trace.join(runs), Outcomes.join(own)
        if self._sample is test:
            if traces:
                traces.write_table(trace_table(method, name, test, trace))
            final = by_budget.last()
        else:  # with prefixes, the one run of every case holds the whole curve
            own, whole_curve = [], self._curve_cases is test
            for sweep in sweeps(method, test, budgets if whole_curve else [schema.budget]):
                if traces:
                    traces.write_table(trace_table(method, name, sweep.cases, sweep.last_run()))
                own.append(sweep.outcomes())
            whole = Outcomes.join(own)
            final, by_budget = whole.last(), whole if whole_curve else by_budget
        shares = by_budget.shares()
        result = MethodResult(
            budgets=budgets,
            scores=shares.mean(axis=0).tolist(),
            spent=by_budget.spent.mean(axis=0).tolist(),
            figures={"shared_predictor_score": float(Outcomes.join(shared).scores().mean())},
            purchases=behaviour.purchases(schema, trace),
        )
        if by_budget.intervals:
            result.coverage = by_budget.covered.mean(axis=0).tolist()
            result.widths = by_budget.widths.mean(axis=0).tolist()
        if METHODS[name].imitates:
            result.figures["hit_rate"] = self.hit_rate(self._sample, trace)
        return _Tested(result, shares.mean(axis=1), final)

    def _test_everything(self) -> _Tested:
        """It ignores the budget, so its curve is flat."""
        schema, every = self.dataset.schema, self.everything

        def outcomes(of: Decided) -> Outcomes:
            return Outcomes.of(schema, of.labels, of.spent[:, None], of.probabilities[:, None])

        numbered = replace(self.dataset.test, ids=np.arange(len(every)))
        whole = self._curve_cases is self.dataset.test
        rows = (numbered if whole else sample_cases(numbered, self.settings.max_cases)).ids
        on_curve = outcomes(every[rows])
        shares, budgets = on_curve.shares()[:, 0], schema.curve_budgets
        scores, spent = [shares.mean()] * len(budgets), [on_curve.spent.mean()] * len(budgets)
        result = MethodResult(budgets=budgets, scores=scores, spent=spent)
        return _Tested(result, shares, outcomes(every))

    def _figures(self, name: str, tested: dict[str, _Tested]) -> dict[str, Interval | float]:
        schema, own, lists = self.dataset.schema, tested[name], self.selection.lists
        final, curve_cases = own.final, self._curve_cases
        figures: dict[str, Interval | float] = {
            "mean_score": self._interval(own.shares, curve_cases),
            "final_score": float(final.scores()[0]),
            "mean_spent": float(final.spent.mean()),
        }
        if schema.numbers:
            errors = np.abs(final.decisions[:, 0] - final.labels)
            figures |= {"rmse": np.sqrt(np.square(errors).mean()), "mae": errors.mean()}
        if final.intervals:
            figures["coverage"] = final.covered.mean()
        for other in lists:
            gains = own.shares - tested[other].shares
            figures[f"score_vs_{other}"] = self._interval(gains, curve_cases)
        if schema.has_penalties:
            costs = final.costs[:, 0]
            most = self.everything.budget if name == EVERYTHING else schema.budget
            found = mean_cost(schema, costs, most, self.dataset.test.groups)
            figures["mean_cost"] = found or self._interval(costs)
            for other in (*lists, EVERYTHING):
                extra = costs - tested[other].final.costs[:, 0]
                figures[f"cost_vs_{other}"] = self._interval(extra)
        if name in self.selection.objectives:
            figures["validation_objective"] = self.selection.objectives[name]
        return figures

    def _interval(self, values: np.ndarray, cases: Cases | None = None) -> Interval:
        """`values` has one for each of `cases`, by default the test cases."""
        return bootstrap(values, self.settings.draws, (cases or self.dataset.test).groups)

    # The two questions.

    @cached_property
    def _comparer(self) -> Comparer:
        aim = self.selection.aim
        return Comparer(
            no_purchase=self._measure(self.selection.no_purchase),
            by_cost=aim == "cost",
            chance=0.5 if aim == "score" and self.dataset.schema.is_binary else None,
            tolerance=self.selection.tolerance,
            groups=self.dataset.test.groups,
            draws=self.settings.draws,
        )

    def _answer(
        self, contrasts: list[Contrast], differing: Callable[[Method, Cases], float]
    ) -> Comparison:
        """At the first contrast, unless the second pays or the first saw no difference to judge."""
        answers = (
            self._comparer.compare(
                self._measure(one.method),
                equal_spend=list(zip(one.shares, map(self._measure, one.equal_spend), strict=True)),
                equal_quality=self._measure(one.equal_quality),
                differing=differing(one.method, self._sample),
            )
            for one in contrasts
        )
        first = next(answers)
        second = first if first.verdict == "pays" else next(answers, first)
        answer = second if second.verdict == "pays" or first.reason == "same" else first
        test, train = self.dataset.test, self.dataset.train
        supports = [support_of(one.method, test, others=train) for one in contrasts]
        doubted = any(support and support.withheld for support in [self.support, *supports])
        return answer.withheld() if doubted else answer

    def _measure(self, method: Method) -> Measured:
        if id(method) not in self._measured:
            found = at_operating_point(method, self.dataset.test, self.selection.aim)
            self._measured[id(method)] = found
        return self._measured[id(method)]

    # What another round is worth.

    def _by_rounds(self) -> list[RoundsRow]:
        schema, selection = self.dataset.schema, self.selection
        rows: list[RoundsRow] = []
        latest: dict[
            int | None, Decided
        ] = {}  # by most rounds; the lists come first, then one method
        for name, method in selection.by_rounds:
            decided = run_policy(method, method.budget, self.dataset.test)
            row, trace = _row(decided, method), method.run(self._sample)
            fewer = latest.get(min((row.most_rounds or 3) - 1, 2))
            latest[row.most_rounds] = decided
            if schema.minutes:
                minutes = behaviour.minutes_to_decide(schema, trace)
                row.figures["minutes"] = self._interval(minutes, self._sample)
            numbers = (trace.by_ask if row.most_rounds else trace).step_rounds
            rows.append(
                RoundsRow(
                    **dict(row),
                    method=name,
                    chosen=method is selection.limited[selection.chosen],
                    row_vs_fewer=differences(decided, fewer) if fewer else {},
                    steps=_steps(method, trace) if len(rows) < 2 else [],
                    rounds=numbers.max(axis=1, initial=0).mean(),
                )
            )
        return rows


def _row(decided: Decided, method: Method | None) -> Row:
    stop = method.stop if method else Stopping()
    return Row(
        budget=method.budget if method else None,
        level=stop.level,
        threshold=decided.threshold,
        most_rounds=stop.rounds.count if stop.rounds else None,
        figures=figures_of(decided),
    )


def _steps(method: Method, trace: Trace) -> list[list[str]]:
    """What a list orders in each of its rounds, as far as some case gets to it."""
    assert method.stop.rounds is not None
    rounds = (trace.order[trace.step_rounds == n + 1] for n in range(method.stop.rounds.count))
    names = [feature.name for feature in method.schema.features]
    return [[names[f] for f in dict.fromkeys(bought.tolist()) if f != STOP] for bought in rounds]


def _stopped_early(method: Method, cases: Cases) -> float:
    """The share of cases that buy less than they would without a stop rule."""
    rounds = method.stop.rounds and AllAtOnce(method.schema, method.stop.rounds.count)
    unstopped = replace(method, stop=Stopping(budget=method.budget, rounds=rounds))
    return float((method.run(cases).lengths < unstopped.run(cases).lengths).mean())


def _left_the_order(method: Method, cases: Cases) -> float:
    return departures(method.schema, cases, method.run(cases), method.budget)
