"""What one set of training cases shows of a table: the columns to cover, gates and absence."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from afa.core.dataset import Cases
from afa.core.schema import Schema
from afa.core.state import Selector
from afa.methods.refine.absence import Absence
from afa.methods.refine.columns import MAX_COLUMNS, CoveredColumns
from afa.methods.refine.forest import Forest
from afa.methods.refine.gaussian import Gaussian
from afa.methods.refine.gaussian_fitting import fit_gated, fit_gaussian
from afa.methods.refine.lookahead import PairLookahead
from afa.methods.refine.mixture_fitting import fit_forest
from afa.methods.refine.planner import Planner
from afa.models.scaling import category_counts
from afa.models.tables.gate_search import GateSearch
from afa.models.tables.gates import Gate
from afa.models.tables.objectives import objective_of
from afa.models.tables.trees import boost

SEARCHED_COLUMNS = 600
CASES_PER_COLUMN = 100  # beyond `MAX_COLUMNS`, the columns grow with the cases
# The fixed list's lead falls with the standard error of an estimated gain.
LEAD_PER_ERROR = 20.0
REPLAN_AFTER = 0.26

Models = tuple[Forest, Gaussian]


@dataclass(frozen=True)
class Structure:
    schema: Schema
    covered: CoveredColumns
    gates: list[Gate]
    fixed_list: Selector
    lead: float
    effort: float
    seed: int

    @staticmethod
    def find(
        schema: Schema, cases: Cases, fixed_list: Selector, absence: bool, effort: float, seed: int
    ) -> "Structure":
        telling, importance = Absence.fit(schema, cases, absence), _importance(schema, cases, seed)
        wide = CoveredColumns.fit(
            schema, cases, importance, telling, max(2, int(effort * SEARCHED_COLUMNS))
        )
        gating = GateSearch(wide.transform(cases.values), cases.labels).best()
        first = [*(g.column for g in gating.gates), *gating.responders.tolist()] if gating else []
        limit = max(2, int(effort * max(MAX_COLUMNS, min(len(cases) / CASES_PER_COLUMN, 300))))
        # The gates and their two strongest responders lead, so that looking ahead covers them.
        order = [
            *first[:4],
            *range(min(limit // 2, len(wide.columns))),
            *first,
            *range(len(wide.columns)),
        ]
        covered = wide.narrowed(np.array(list(dict.fromkeys(order))[:limit]))
        gates = [replace(gate, column=i) for i, gate in enumerate(gating.gates if gating else [])]
        lead = 1 + LEAD_PER_ERROR / float(np.sqrt(len(cases)))
        return Structure(schema, covered, gates, fixed_list, lead, effort, seed)

    def gaussians(self, cases: Cases) -> tuple[Gaussian, Gaussian]:
        """Without the gates, and with them."""
        scores = self.covered.transform(cases.values)
        classes, ordered = len(self.schema.classes), self.schema.numbers is not None
        plain = fit_gaussian(self.covered, scores, cases.labels, classes, ordered)
        return plain, fit_gated(plain, self.gates, scores, cases.labels) if self.gates else plain

    def fit(self, cases: Cases) -> Models:
        rows = self.covered.transform(cases.values), cases.labels, len(self.schema.classes)
        return fit_forest(self.covered, *rows, self.seed, self.effort), self.gaussians(cases)[1]

    def planner(
        self, models: Sequence[Forest | Gaussian], used: tuple[int, ...], farsighted: bool = False
    ) -> Planner:
        """`used` says whose gains it averages. A list knows no gates, so it then gets no lead."""
        chosen, forest = [models[index] for index in used], models[0]
        gated = self.gates and any(isinstance(model, Gaussian) for model in chosen)
        lead = 1 if gated else self.lead
        lookahead = (
            PairLookahead(self.schema, forest)
            if farsighted and isinstance(forest, Forest)
            else None
        )
        return Planner(self.schema, chosen, self.fixed_list, lead, lookahead, REPLAN_AFTER)


def _importance(schema: Schema, cases: Cases, seed: int) -> np.ndarray:
    """[columns]: their gain in a few boosted trees."""
    objective = objective_of(schema)
    sample = cases.sample(20_000 // (objective.classes or 2), seed)
    rows, categorical = (sample.values, objective.targets(sample)), category_counts(schema) > 0
    settings: dict[str, Any] = {"learning_rate": 0.25, "num_leaves": 8, "max_bin": 31, "seed": seed}
    share = 0.5 if schema.width > 30 else 1.0
    booster = boost(rows, objective.classes, categorical, 15, feature_fraction=share, **settings)
    return np.asarray(booster.feature_importance("gain"))
