"""The whole evaluation of one data set: choices on validation cases, then test figures."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from tqdm import tqdm

from afa.core.acquisition import Predictor, Trace
from afa.core.dataset import Cases, Dataset
from afa.core.method import Method
from afa.evaluation import behaviour
from afa.evaluation.bootstrap import Estimate, estimate
from afa.evaluation.choice import sample_cases, validation_objectives, winner
from afa.evaluation.everything import order_everything
from afa.evaluation.headline import CONFIDENCE_LEVELS, Frontier, standing, verdict
from afa.evaluation.outcomes import Outcomes
from afa.evaluation.results import (
    BASELINE,
    EVERYTHING,
    Behaviour,
    Curve,
    Evaluation,
    Figures,
    Headline,
    Purchases,
)
from afa.evaluation.scoring import measure, sweeps
from afa.evaluation.settings import EvaluateSettings
from afa.evaluation.traces import open_traces, trace_table

IMITATORS = ("stage1", "stage2")


@dataclass(frozen=True)
class _Tested:
    """What is kept of one method's test runs."""

    curve: Curve
    shares: np.ndarray  # [curve cases]: of `mean_score`
    final: Outcomes  # every test case, at the full budget
    shared_score: float | None = None
    hit_rate: float | None = None
    purchases: Purchases | None = None


@dataclass
class Evaluator:
    dataset: Dataset
    methods: dict[str, Method]  # the fixed list among them
    all_features: Callable[[Cases], np.ndarray]
    shared_predictor: Predictor
    hit_rate: Callable[[Cases, Trace], float]
    settings: EvaluateSettings
    progress: bool = False

    def evaluate(self, traces_path: Path) -> Evaluation:
        schema = self.dataset.schema
        objectives = validation_objectives(self.dataset, self.methods, self.settings)
        chosen = winner(objectives)
        with open_traces(traces_path) as traces:
            names = tqdm(self.methods, "evaluate", disable=not self.progress)
            tested = {name: self._test(name, traces) for name in names}
        tested[EVERYTHING] = self._test_everything()
        headline, outcomes = self._headline(chosen)
        point = headline.policy.point
        assert point is not None
        limits = (point.budget, point.confidence)
        if schema.penalties is not None:  # then the policy itself knows when to stop
            limits, outcomes = (schema.budget, self.settings.confidence), tested[chosen].final
        return Evaluation(
            metric=schema.metric,
            chosen=chosen,
            label=schema.label,
            classes=[str(label) for label in schema.classes],
            budget=schema.budget,
            priced=schema.priced,
            has_penalties=schema.penalties is not None,
            has_images=schema.image is not None,
            confidence=self.settings.confidence,
            validation_cases=len(self._validation),
            test_cases=len(self.dataset.test),
            sampled_cases=len(self._sample),
            figures={name: self._figures(name, tested, objectives.get(name)) for name in tested},
            curves={name: result.curve for name, result in tested.items()},
            purchases={name: t.purchases for name, t in tested.items() if t.purchases},
            headline=headline,
            behaviour=self._behaviour(chosen, *limits, outcomes),
        )

    @cached_property
    def _validation(self) -> Cases:
        return sample_cases(self.dataset.validation, self.settings.max_cases)

    @cached_property
    def _sample(self) -> Cases:
        return sample_cases(self.dataset.test, self.settings.max_cases)

    @property
    def _curve_cases(self) -> Cases:
        """With prices each budget is its own run, so curves make do with the sample."""
        return self._sample if self.dataset.schema.priced else self.dataset.test

    @cached_property
    def _everything(self) -> Outcomes:
        return order_everything(self.dataset.schema, self.all_features, self.dataset.test)

    def _test(self, name: str, traces: pq.ParquetWriter) -> _Tested:
        schema, test = self.dataset.schema, self.dataset.test
        method = self.methods[name].stopping_at(self.settings.confidence)
        budgets = schema.curve_budgets
        own, shared, runs = [], [], []
        for sweep in sweeps(method, self._sample, budgets):
            own.append(sweep.outcomes())
            shared.append(sweep.judged_by(self.shared_predictor).outcomes())
            runs.append(sweep.last_run())
        trace, by_budget = Trace.join(runs), Outcomes.join(own)
        if self._sample is test:
            traces.write_table(trace_table(schema, name, test, trace))
            final = by_budget.last()
        else:
            own = []
            for sweep in sweeps(method, test, [schema.budget] if schema.priced else budgets):
                traces.write_table(trace_table(schema, name, sweep.cases, sweep.last_run()))
                own.append(sweep.outcomes())
            whole = Outcomes.join(own)
            # Without prices, the one run of every case holds the whole curve.
            final, by_budget = whole.last(), by_budget if schema.priced else whole
        shares = by_budget.shares()
        scores, spent = shares.mean(axis=0).tolist(), by_budget.spent.mean(axis=0).tolist()
        return _Tested(
            Curve(budgets=budgets, scores=scores, spent=spent),
            shares.mean(axis=1),
            final,
            float(Outcomes.join(shared).scores().mean()),
            self.hit_rate(self._sample, trace) if name in IMITATORS else None,
            behaviour.purchases(schema, trace),
        )

    def _test_everything(self) -> _Tested:
        """It ignores the budget, so its curve is flat."""
        schema, outcomes = self.dataset.schema, self._everything
        if self._curve_cases is not self.dataset.test:
            outcomes = order_everything(schema, self.all_features, self._curve_cases)
        shares, budgets = outcomes.shares()[:, 0], schema.curve_budgets
        scores, spent = [shares.mean()] * len(budgets), [outcomes.spent.mean()] * len(budgets)
        return _Tested(Curve(budgets=budgets, scores=scores, spent=spent), shares, self._everything)

    def _figures(self, name: str, tested: dict[str, _Tested], objective: float | None) -> Figures:
        own, fixed = tested[name], tested[BASELINE]
        figures = Figures(
            mean_score=self._estimate(own.shares, self._curve_cases),
            score_vs_fixed_list=self._estimate(own.shares - fixed.shares, self._curve_cases),
            final_score=own.final.scores()[0],
            mean_spent=own.final.spent.mean(),
            shared_predictor_score=own.shared_score,
            hit_rate=own.hit_rate,
            validation_objective=objective,
        )
        if self.dataset.schema.penalties is not None:
            costs = own.final.costs[:, 0]
            figures.mean_cost = self._estimate(costs)
            figures.cost_vs_fixed_list = self._estimate(costs - fixed.final.costs[:, 0])
            figures.cost_vs_all_features = self._estimate(costs - self._everything.costs[:, 0])
        return figures

    def _estimate(self, values: np.ndarray, cases: Cases | None = None) -> Estimate:
        """`values` has one for each of `cases`, by default the test cases."""
        return estimate(values, self.settings.draws, (cases or self.dataset.test).groups)

    def _headline(self, chosen: str) -> tuple[Headline, Outcomes]:
        """With the policy's test outcomes at its operating point."""
        settings, schema, test = self.settings, self.dataset.schema, self.dataset.test
        wanted = settings.quality
        if wanted is None:
            everything = order_everything(schema, self.all_features, self._validation)
            wanted = float(everything.scores()[0]) - settings.tolerance
        levels = CONFIDENCE_LEVELS if settings.confidence is None else (settings.confidence,)
        frontier = Frontier.of(self.methods[chosen], self._validation, levels)
        # Out of reach, the two are still compared at one quality: the best that the policy has.
        target = wanted if frontier.reaches(wanted) else frontier.best - settings.tolerance
        fixed_frontier = Frontier.of(self.methods[BASELINE], self._validation, (None,))
        point, fixed_point = frontier.cheapest(target), fixed_frontier.cheapest(target)

        policy = measure(self.methods[chosen].stopping_at(point.confidence), test, [point.budget])
        fixed = measure(self.methods[BASELINE], test, [fixed_point.budget])
        against_fixed = standing(fixed_point, fixed, policy, self._estimate)
        headline = Headline(
            wanted=wanted,
            target=target,
            tolerance=settings.tolerance,
            is_users_target=settings.quality is not None,
            policy=standing(point, policy, policy, self._estimate),
            fixed_list=against_fixed,
            all_features=standing(None, self._everything, policy, self._estimate),
            verdict=verdict(against_fixed, settings.tolerance),
        )
        return headline, policy

    def _behaviour(
        self, chosen: str, budget: float, confidence: float | None, outcomes: Outcomes
    ) -> Behaviour:
        schema = self.dataset.schema
        trace = self.methods[chosen].stopping_at(confidence).run(self._sample, budget)
        paths, path_count = behaviour.common_paths(schema, self._sample, trace)
        return Behaviour(
            budget=budget,
            confidence=confidence,
            confusion=behaviour.confusion(outcomes),
            calibration=behaviour.calibration(outcomes),
            paths=paths,
            path_count=path_count,
            examples=behaviour.examples(schema, self._sample, trace),
        )
