"""The figures of one data set on its test cases, once every choice has been made."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from tqdm import tqdm

from afa.core.dataset import SPLITS, Cases
from afa.core.method import Method
from afa.core.state import Predictor
from afa.core.trace import Trace
from afa.evaluation import behaviour
from afa.evaluation.absence import absences
from afa.evaluation.bootstrap import Estimate, estimate
from afa.evaluation.choice import Choice
from afa.evaluation.everything import order_everything
from afa.evaluation.headline import headline
from afa.evaluation.outcomes import Outcomes
from afa.evaluation.results import (
    EVERYTHING,
    FIXED_LIST,
    STOPPED_LIST,
    Behaviour,
    Curve,
    Evaluation,
    Figures,
    Purchases,
)
from afa.evaluation.rounds import rounds_table
from afa.evaluation.scoring import sample_cases, sweeps
from afa.evaluation.traces import open_traces, trace_table
from afa.graph import METHODS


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
    choice: Choice
    shared_predictor: Predictor  # pretrained on random masks, so it favours no method
    hit_rate: Callable[[Cases, Trace], float]
    progress: bool = False

    def evaluate(self, traces_path: Path) -> Evaluation:
        choice, schema = self.choice, self.choice.dataset.schema
        with open_traces(traces_path, schema) as traces:
            names = [name for name in METHODS if name in choice.methods]
            progress = tqdm(names, "evaluate", disable=not self.progress)
            tested = {name: self._test(name, traces) for name in progress}
        tested[EVERYTHING] = self._test_everything()
        first_screen, outcomes = headline(choice)
        limits = choice.limits(choice.chosen)
        saved = choice.aim.limited(choice.method(choice.chosen), limits)
        trace = saved.run(self._sample, limits.budget)
        free = [
            f.name for f, free in zip(schema.features, schema.price_list.free, strict=True) if free
        ]
        return Evaluation(
            metric=schema.metric,
            chosen=choice.chosen,
            best_adaptive=choice.adaptive,
            label=schema.label,
            classes=[str(label) for label in schema.classes],
            budget=schema.budget,
            priced=schema.priced,
            has_penalties=schema.has_penalties,
            modality=schema.modality,
            positive=schema.positive_class if schema.is_binary else None,
            features=len(schema.features),
            free_features=free,
            cohorts={s: behaviour.cohort(schema, getattr(choice.dataset, s)) for s in SPLITS},
            confidence=choice.stop_level,
            validation_cases=len(choice.aim.cases),
            test_cases=len(choice.dataset.test),
            sampled_cases=len(self._sample),
            figures={name: self._figures(name, tested) for name in tested},
            curves={name: result.curve for name, result in tested.items()},
            purchases={name: t.purchases for name, t in tested.items() if t.purchases},
            headline=first_screen,
            behaviour=self._behaviour(saved, limits.budget, trace, outcomes),
            most_rounds=schema.rounds,
            rounds=rounds_table(choice),
            absences=absences(choice, saved, self._sample, trace),
            numbers=schema.numbers,
            caveat=schema.caveat,
            notes=list(choice.dataset.notes),
        )

    @cached_property
    def _sample(self) -> Cases:
        return sample_cases(self.choice.dataset.test, self.choice.settings.max_cases)

    @property
    def _curve_cases(self) -> Cases:
        """With prices or rounds each budget is its own run, so curves make do with the sample."""
        prefixes = self.choice.methods[FIXED_LIST].budgets_are_prefixes
        return self.choice.dataset.test if prefixes else self._sample

    @cached_property
    def _everything(self) -> Outcomes:
        return order_everything(
            self.choice.dataset.schema, self.choice.complete, self.choice.dataset.test
        )

    def _test(self, name: str, traces: pq.ParquetWriter) -> _Tested:
        schema, test = self.choice.dataset.schema, self.choice.dataset.test
        method = self.choice.method(name)
        budgets = schema.curve_budgets
        own, shared, runs = [], [], []
        for sweep in sweeps(method, self._sample, budgets):
            own.append(sweep.outcomes())
            shared.append(sweep.judged_by(self.shared_predictor).outcomes())
            runs.append(sweep.last_run())
        trace, by_budget = Trace.join(runs), Outcomes.join(own)
        if self._sample is test:
            traces.write_table(trace_table(method, name, test, trace))
            final = by_budget.last()
        else:
            own, prefixes = [], method.budgets_are_prefixes
            for sweep in sweeps(method, test, budgets if prefixes else [schema.budget]):
                traces.write_table(trace_table(method, name, sweep.cases, sweep.last_run()))
                own.append(sweep.outcomes())
            whole = Outcomes.join(own)
            # With prefixes, the one run of every case holds the whole curve.
            final, by_budget = whole.last(), whole if prefixes else by_budget
        shares = by_budget.shares()
        scores, spent = shares.mean(axis=0).tolist(), by_budget.spent.mean(axis=0).tolist()
        curve = Curve(budgets=budgets, scores=scores, spent=spent)
        if by_budget.intervals:
            curve.coverage = by_budget.covered.mean(axis=0).tolist()
            curve.widths = by_budget.widths.mean(axis=0).tolist()
        return _Tested(
            curve,
            shares.mean(axis=1),
            final,
            float(Outcomes.join(shared).scores().mean()),
            self.hit_rate(self._sample, trace) if METHODS[name].imitates else None,
            behaviour.purchases(schema, trace),
        )

    def _test_everything(self) -> _Tested:
        """It ignores the budget, so its curve is flat."""
        schema, outcomes = self.choice.dataset.schema, self._everything
        if self._curve_cases is not self.choice.dataset.test:
            outcomes = order_everything(schema, self.choice.complete, self._curve_cases)
        shares, budgets = outcomes.shares()[:, 0], schema.curve_budgets
        scores, spent = [shares.mean()] * len(budgets), [outcomes.spent.mean()] * len(budgets)
        return _Tested(Curve(budgets=budgets, scores=scores, spent=spent), shares, self._everything)

    def _figures(self, name: str, tested: dict[str, _Tested]) -> Figures:
        own, fixed, stopped = tested[name], tested[FIXED_LIST], tested[STOPPED_LIST]
        may_win = name in METHODS and not METHODS[name].control
        figures = Figures(
            mean_score=self._estimate(own.shares, self._curve_cases),
            score_vs_fixed_list=self._estimate(own.shares - fixed.shares, self._curve_cases),
            score_vs_stopped_list=self._estimate(own.shares - stopped.shares, self._curve_cases),
            final_score=own.final.scores()[0],
            mean_spent=own.final.spent.mean(),
            shared_predictor_score=own.shared_score,
            hit_rate=own.hit_rate,
            validation_objective=self._validation_objective(name) if may_win else None,
        )
        if self.choice.dataset.schema.numbers:
            figures.rmse = float(np.sqrt(np.square(own.final.errors).mean()))
            figures.mae = float(own.final.errors.mean())
            figures.coverage = float(own.final.covered.mean()) if own.final.intervals else None
        if self.choice.dataset.schema.has_penalties:
            costs = own.final.costs[:, 0]
            figures.mean_cost = self._estimate(costs)
            figures.cost_vs_fixed_list = self._estimate(costs - fixed.final.costs[:, 0])
            figures.cost_vs_stopped_list = self._estimate(costs - stopped.final.costs[:, 0])
            figures.cost_vs_all_features = self._estimate(costs - self._everything.costs[:, 0])
        return figures

    def _validation_objective(self, name: str) -> float:
        return float(self.choice.losses(name, self.choice.validation).mean())

    def _estimate(self, values: np.ndarray, cases: Cases | None = None) -> Estimate:
        """`values` has one for each of `cases`, by default the test cases."""
        return estimate(
            values, self.choice.settings.draws, (cases or self.choice.dataset.test).groups
        )

    def _behaviour(
        self, method: Method, budget: float, trace: Trace, outcomes: Outcomes
    ) -> Behaviour:
        paths, path_count = behaviour.common_paths(method, self._sample, trace)
        return Behaviour(
            budget=budget,
            confidence=method.stop_level,
            confusion=behaviour.confusion(outcomes),
            calibration=behaviour.calibration(outcomes),
            paths=paths,
            path_count=path_count,
        )
