"""The stage `evaluate`: run what `select` has settled on the test cases. No method is fitted."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pyarrow.parquet as pq
from tqdm import tqdm

from afa.choosing.aims import at_operating_point
from afa.choosing.selection import EVERYTHING, Contrast, Selection
from afa.choosing.settings import EvaluateSettings
from afa.core.acquisition import batch_slices
from afa.core.dataset import SPLITS, Cases, Dataset
from afa.core.method import Method, Stopping
from afa.core.prices import UNITS_PER_MONEY
from afa.core.saved_method import SavedMethod
from afa.core.state import STOP
from afa.core.trace import Trace
from afa.graph import METHODS
from afa.metrics import behaviour
from afa.metrics.baselines import baselines_of, differences
from afa.metrics.intervals import Interval, bootstrap
from afa.metrics.measure import Decided, calibration_bins, figures_of, mean_cost, run_policy
from afa.metrics.pooling import pooled
from afa.metrics.results import NOTHING, Evaluation, MethodResult, RoundsRow, Row
from afa.metrics.scores import Measured, Outcomes
from afa.metrics.subgroups import subgroup_results
from afa.metrics.support import Support, support_of
from afa.metrics.sweeps import sample_cases, sweeps
from afa.metrics.traces import open_traces, trace_table
from afa.metrics.verdict import Comparer, Comparison
from afa.models.classifier import Classifier
from afa.selectors.lists import departures
from afa.stopping.rounds import AllAtOnce

Found = TypeVar("Found")
_OfAMethod = Callable[["Evaluator", Method], Found]


def _once(work: _OfAMethod[Found]) -> _OfAMethod[Found]:
    """One method stands in several tables and comparisons. Methods cannot be hashed."""

    def kept(self: "Evaluator", method: Method) -> Found:
        if (key := (work, id(method))) not in self._kept:
            self._kept[key] = work(self, method)
        return self._kept[key]

    return kept


class _Tested(NamedTuple):
    """One method on one draw of the test cases."""

    result: MethodResult
    shares: np.ndarray  # [cases of the curves]: of `mean_score`
    final: Outcomes  # every case, at the full budget


@dataclass
class Evaluator:
    dataset: Dataset
    selection: Selection
    classifier: Classifier  # its predictor was pretrained on random masks, so favours no method
    hit_rate: Callable[[Cases, Trace], float]
    settings: EvaluateSettings
    progress: bool = False
    _kept: dict[Any, Any] = field(default_factory=dict)

    def evaluate(self, traces_path: Path) -> Evaluation:
        dataset, schema, selection = self.dataset, self.dataset.schema, self.selection
        policy, sample = self._policy, self._sample(dataset.test)
        draws, trace = self._decided(policy), self._trace(policy)
        paths, path_count = behaviour.common_paths(policy, sample, trace)
        return Evaluation(
            problem=schema,
            cohorts={split: behaviour.cohort(schema, getattr(dataset, split)) for split in SPLITS},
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
            stability=selection.stability,
            sampled_cases=len(sample),
            methods=self._methods(traces_path),
            rows=self.rows(),
            by_rounds=self._by_rounds(),
            stopping=self.stopping(),
            adapting=self.adapting(),
            support=self._support(policy),
            baselines=baselines_of(
                policy, draws, dataset.test, self._saved.practice, self._saved.score_rules
            ),
            gain_over_nothing=self._comparer.gain_over_nothing(self._measured(policy)),
            confusion=pooled([decided.confusion for decided in draws]).tolist(),
            untested=behaviour.untested(draws, self._decided(selection.no_purchase)),
            calibration=calibration_bins(*draws),
            paths=paths,
            path_count=path_count,
            absences=behaviour.absences(
                policy, dataset.development, sample, trace, self.classifier.absence
            ),
            subgroups=subgroup_results(draws, dataset.test),
        )

    # Running a method under its own limits.

    @property
    def _policy(self) -> Method:
        return self.selection.limited[self.selection.chosen]

    def _sample(self, test: Cases) -> Cases:
        return sample_cases(test, self.settings.max_cases)

    @property
    def _saved(self) -> SavedMethod:
        return SavedMethod.of(self.selection.saved)

    @_once
    def _decided(self, method: Method) -> list[Decided]:
        """On each draw of the test cases."""
        saved = replace(SavedMethod.of(method), profile=self._saved.profile)
        return [run_policy(saved, saved.budget, draw) for draw in self.dataset.test.draws]

    @_once
    def _trace(self, method: Method) -> Trace:
        return method.run(self._sample(self.dataset.test))

    @_once
    def _measured(self, method: Method) -> Measured:
        return at_operating_point(method, self.dataset.test, self.selection.aim)

    @_once
    def _support(self, method: Method) -> Support | None:
        return support_of(method, self.dataset.test, others=self.dataset.train)

    @cached_property
    def everything(self) -> list[Decided]:
        """On each draw of the test cases."""
        return [self._order_everything(draw) for draw in self.dataset.test.draws]

    def _order_everything(self, cases: Cases) -> Decided:
        """As for any method, a feature that a case cannot have is not charged."""
        schema, odds = self.dataset.schema, self.selection.complete_threshold
        decider = replace(self.selection.no_purchase, intervals=None)  # its predictor is not used
        if (rule := decider.stop.sensitivity) and odds is not None:
            decider = decider.stopping(sensitivity=replace(rule, threshold=odds))
        batches = [cases.values[rows] for rows in batch_slices(schema, len(cases))]
        return Decided.of(
            decider,
            cases,
            budget=schema.price_list.total() / UNITS_PER_MONEY,
            probabilities=np.vstack([self.classifier.complete.probabilities(b) for b in batches]),
            spent=np.concatenate([schema.bill(batch) for batch in batches]) / UNITS_PER_MONEY,
        )

    # The committee's tables.

    def rows(self) -> dict[str, Row]:
        methods = self.selection.limited | {NOTHING: self.selection.no_purchase}
        draws = {name: self._decided(method) for name, method in methods.items()}
        draws[EVERYTHING] = self.everything
        rows = {name: _row(own, methods.get(name)) for name, own in draws.items()}
        for name in (EVERYTHING, NOTHING):
            rows[name].policy_vs_row = differences(draws[self.selection.chosen], draws[name])
        return rows

    def _by_rounds(self) -> list[RoundsRow]:
        """The two lists come first, and then one method with ever more rounds."""
        schema, sample = self.dataset.schema, self._sample(self.dataset.test)
        rows: list[RoundsRow] = []
        latest: dict[int | None, list[Decided]] = {}  # by most rounds
        for name, method in self.selection.by_rounds:
            draws, trace = self._decided(method), self._trace(method)
            row = _row(draws, method)
            fewer = latest.get(min((row.most_rounds or 3) - 1, 2))
            latest[row.most_rounds] = draws
            traces = [trace, *map(method.run, sample.draws[1:])]
            if schema.minutes:
                waits = (behaviour.minutes_to_decide(schema, one) for one in traces)
                row.figures["minutes"] = pooled([self._interval(one, sample) for one in waits])
            used = ((one.by_ask if row.most_rounds else one).step_rounds for one in traces)
            rows.append(
                RoundsRow(
                    **dict(row),
                    method=name,
                    chosen=method is self._policy,
                    row_vs_fewer=differences(draws, fewer) if fewer else {},
                    steps=_steps(method, trace) if len(rows) < 2 else [],
                    rounds=np.mean([rounds.max(axis=1, initial=0) for rounds in used]),
                )
            )
        return rows

    def _interval(self, values: np.ndarray, cases: Cases) -> Interval:
        return bootstrap(values, self.settings.draws, cases.groups)

    # The two questions.

    def stopping(self) -> Comparison:
        return self._answer(self.selection.stopping, self._stopped_early)

    def adapting(self) -> Comparison:
        return self._answer(self.selection.adapting, self._left_the_order)

    def _stopped_early(self, method: Method, sample: Cases) -> float:
        """The share of cases that buy less than they would without a stop rule."""
        rounds = method.stop.rounds and AllAtOnce(method.schema, method.stop.rounds.count)
        unstopped = replace(method, stop=Stopping(budget=method.budget, rounds=rounds))
        return float((self._trace(method).lengths < unstopped.run(sample).lengths).mean())

    def _left_the_order(self, method: Method, sample: Cases) -> float:
        return departures(method.schema, sample, self._trace(method), method.budget)

    def _answer(
        self, contrasts: list[Contrast], differing: Callable[[Method, Cases], float]
    ) -> Comparison:
        """At the first contrast, unless the second pays or the first saw no difference to judge."""
        answers = (
            self._comparer.compare(
                self._measured(one.method),
                equal_spend=list(map(self._measured, one.equal_spend)),
                shares=one.shares,
                equal_quality=self._measured(one.equal_quality),
                differing=differing(one.method, self._sample(self.dataset.test)),
            )
            for one in contrasts
        )
        first = next(answers)
        second = first if first.verdict == "pays" else next(answers, first)
        answer = second if second.verdict == "pays" or first.reason == "same" else first
        supports = map(self._support, [self._policy, *(one.method for one in contrasts)])
        return answer.withheld() if any(one and one.withheld for one in supports) else answer

    @cached_property
    def _comparer(self) -> Comparer:
        aim = self.selection.aim
        return Comparer(
            no_purchase=self._measured(self.selection.no_purchase),
            by_cost=aim == "cost",
            chance=0.5 if aim == "score" and self.dataset.schema.is_binary else None,
            tolerance=self.selection.tolerance,
            groups=self.dataset.test.groups,
            draws=self.settings.draws,
        )

    # Every method over the budgets.

    def _methods(self, traces_path: Path) -> dict[str, MethodResult]:
        draws = self.dataset.test.draws
        tested: list[dict[str, _Tested]] = [{} for _ in draws]
        with open_traces(traces_path, self.dataset.schema) as traces:  # of the first draw
            for name in tqdm(self.selection.methods, "evaluate", disable=not self.progress):
                for index, test in enumerate(draws):
                    tested[index][name] = self._test(name, test, None if index else traces)
        for own, test, every in zip(tested, draws, self.everything, strict=True):
            own[EVERYTHING] = self._test_everything(test, every)
            for name in own:
                own[name].result.figures |= self._figures(name, own)
        return pooled([{name: one.result for name, one in own.items()} for own in tested])

    def _curve_cases(self, test: Cases) -> Cases:
        """With prices or rounds each budget is its own run, so curves make do with the sample."""
        prefixes = all(method.budgets_are_prefixes for method in self.selection.methods.values())
        return test if prefixes else self._sample(test)

    def _test(self, name: str, test: Cases, traces: pq.ParquetWriter | None) -> _Tested:
        schema, method = self.dataset.schema, self.selection.methods[name]
        sample, budgets, own, shared, runs = self._sample(test), schema.curve_budgets, [], [], []
        for sweep in sweeps(method, sample, budgets):
            own.append(sweep.outcomes())
            shared.append(sweep.judged_by(self.classifier.backbone).outcomes())
            runs.append(sweep.last_run())
        trace = Trace.join(runs)
        by_budget = whole = Outcomes.join(own)
        if sample is not test:  # with prefixes, the one run of every case holds the whole curve
            own, whole_curve = [], self._curve_cases(test) is test
            for sweep in sweeps(method, test, budgets if whole_curve else [schema.budget]):
                if traces:
                    traces.write_table(trace_table(method, name, sweep.cases, sweep.last_run()))
                own.append(sweep.outcomes())
            whole = Outcomes.join(own)
            by_budget = whole if whole_curve else by_budget
        elif traces:
            traces.write_table(trace_table(method, name, test, trace))
        tested = _tested(by_budget, whole)
        result = tested.result
        result.purchases = behaviour.purchases(schema, trace)
        result.figures["shared_predictor_score"] = float(Outcomes.join(shared).scores().mean())
        if METHODS[name].imitates:
            result.figures["hit_rate"] = self.hit_rate(sample, trace)
        return tested

    def _test_everything(self, test: Cases, every: Decided) -> _Tested:
        """It ignores the budget, so its curve is flat. Like the others, it has no sensitivity."""
        cases = self._curve_cases(test)
        on_curve, whole = (
            Outcomes.of(one.schema, one.labels, one.spent[:, None], one.probabilities[:, None])
            for one in (every if cases is test else self._order_everything(cases), every)
        )
        return _tested(on_curve, whole)

    def _figures(self, name: str, tested: dict[str, _Tested]) -> dict[str, Interval | float]:
        """Those with intervals, and the differences from other methods on the same draw."""
        schema, test, own = self.dataset.schema, self.dataset.test, tested[name]
        lists, curve_cases = self.selection.lists, self._curve_cases(test)
        figures: dict[str, Interval | float] = {}
        figures["mean_score"] = self._interval(own.shares, curve_cases)
        for other in lists:
            gains = own.shares - tested[other].shares
            figures[f"score_vs_{other}"] = self._interval(gains, curve_cases)
        if schema.has_penalties:
            costs = own.final.costs[:, 0]
            most = self.everything[0].budget if name == EVERYTHING else schema.budget
            found = mean_cost(schema, costs, most, test.groups)
            figures["mean_cost"] = found or self._interval(costs, test)
            for other in (*lists, EVERYTHING):
                extra = costs - tested[other].final.costs[:, 0]
                figures[f"cost_vs_{other}"] = self._interval(extra, test)
        if name in self.selection.objectives:
            figures["validation_objective"] = self.selection.objectives[name]
        return figures


def _tested(by_budget: Outcomes, whole: Outcomes) -> _Tested:
    """`whole` has every case, and ends at the full budget. One point stands for all budgets."""
    budgets, shares, final = by_budget.schema.curve_budgets, by_budget.shares(), whole.last()

    def curve(values: np.ndarray) -> list[float]:
        return np.broadcast_to(values.mean(axis=0), len(budgets)).tolist()

    result = MethodResult(budgets=budgets, scores=curve(shares), spent=curve(by_budget.spent))
    result.figures |= {"final_score": final.scores()[0], "mean_spent": final.spent.mean()}
    if final.schema.numbers:
        errors = np.abs(final.decisions[:, 0] - final.labels)
        result.figures |= {"rmse": np.sqrt(np.square(errors).mean()), "mae": errors.mean()}
    if final.intervals:
        result.coverage, result.widths = curve(by_budget.covered), curve(by_budget.widths)
        result.figures["coverage"] = final.covered.mean()
    return _Tested(result, shares.mean(axis=1), final)


def _row(draws: list[Decided], method: Method | None) -> Row:
    stop = method.stop if method else Stopping()
    return Row(
        budget=method.budget if method else None,
        level=stop.level,
        threshold=draws[0].threshold,
        most_rounds=stop.rounds.count if stop.rounds else None,
        figures=pooled([figures_of(decided) for decided in draws]),
    )


def _steps(method: Method, trace: Trace) -> list[list[str]]:
    """What a list orders in each of its rounds, as far as some case gets to it."""
    assert method.stop.rounds is not None
    rounds = (trace.order[trace.step_rounds == n + 1] for n in range(method.stop.rounds.count))
    names = [feature.name for feature in method.schema.features]
    return [[names[f] for f in dict.fromkeys(bought.tolist()) if f != STOP] for bought in rounds]
