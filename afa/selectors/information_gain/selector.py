"""The refined selector: the most information per price, given what is known."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import ClassVar

import numpy as np

from afa.core.parts import Part
from afa.core.schema import Schema
from afa.core.state import Selector, State
from afa.core.tasks import softmax
from afa.models.tables.gaussian import Gaussian
from afa.models.tables.mixture import Forest, entropy_mass, variance_mass
from afa.selectors.information_gain.pairs import PairLookahead

# Each later feature of the fixed list keeps this share of the lead of the one before it.
FADE, LISTED = 0.85, 20
# Keeps a gain of nothing above zero, so that the fixed list's lead still settles it.
SMALLEST_GAIN = 1e-6
CASES_PER_CHUNK = 256  # keeps the work in the processor's cache
RAREST = 0.05  # no feature is counted on to be had less often
PURCHASES_AFTER_GATE = 3


@dataclass(frozen=True)
class InformationGain(Part, kind="planner"):
    """The fixed list's next feature counts `lead` times its gain, and later ones a little less."""

    schema: Schema
    models: list[Forest | Gaussian]  # their gains are averaged
    fixed_list: Selector
    lead: float
    lookahead: PairLookahead | None = None
    # Late results move the gains little, so they are kept until the results grow by this share.
    replan_after: float = 0.0
    positions: np.ndarray | None = None  # of a number's levels: it then gains by the variance
    reads_probabilities: ClassVar[bool] = False

    @property
    def reads_absence(self) -> bool:
        return self.models[0].reads_absence

    def score(self, state: State) -> np.ndarray:
        costs = np.maximum(state.costs, 1) * self._chances[1]
        rates = np.maximum(self.information(state), SMALLEST_GAIN) / costs
        if self.lookahead:
            ahead = self.lookahead.rates(state)
            for feature, rate in zip(self.lookahead.features, ahead.T, strict=True):
                rates[:, feature] = np.maximum(rates[:, feature], rate)
        for model in self.models:
            if isinstance(model, Gaussian) and model.gates:
                self._open_gates(model, state, rates)
        if self.lead == 1:
            return rates
        open_to_ask = state.affordable & ~(state.unavailable & self.reads_absence)
        listed = np.where(open_to_ask, self.fixed_list.score(state), -np.inf)
        upcoming = np.argsort(-listed, axis=1)[:, :LISTED]
        leads = 1 + (self.lead - 1) * FADE ** np.arange(upcoming.shape[1])
        cells = np.arange(len(rates))[:, None], upcoming
        rates[cells] *= np.where(np.isfinite(listed[cells]), leads, 1)
        return rates

    def information(self, state: State) -> np.ndarray:
        """What asking for each feature should tell of the class, in nats: [cases, features]."""
        results = (state.mask | state.unavailable)[:, ~self.schema.price_list.free].sum(axis=1)
        if id(self) not in state.memory:
            never = np.full(len(results), -1)
            state.memory[id(self)] = np.zeros(state.mask.shape, np.float32), never
        gains, planned_at = state.memory[id(self)]
        stale = np.flatnonzero(state.active & (results >= planned_at * (1 + self.replan_after)))
        if not self.models[0].covered.findings(state):  # then all cases are alike
            gains[:] = self._gains(state, np.arange(1))
        else:
            for start in range(0, len(stale), CASES_PER_CHUNK):
                rows = stale[start : start + CASES_PER_CHUNK]
                gains[rows] = self._gains(state, rows)
        planned_at[stale] = results[stale]
        return np.asarray(gains)

    def _gains(self, state: State, rows: np.ndarray) -> np.ndarray:  # [rows, features]
        by_feature, features, starts = self._panels
        by_column = np.mean([self._of(model, state, rows) for model in self.models], axis=0)
        if self.schema.overlaps:  # a panel is worth what it adds
            by_column = by_column * np.isnan(self.models[0].covered.scores(state)[rows])
        by_column = (by_column * self._chances[0])[:, by_feature]
        if len(starts) < len(by_feature):  # a panel's columns overlap: all but its best count half
            best = np.maximum(np.maximum.reduceat(by_column, starts, axis=1), 0)
            by_column = (np.add.reduceat(by_column, starts, axis=1) + best) / 2
        gains = np.zeros((len(rows), len(self.schema.features)), dtype=np.float32)
        gains[:, features] = by_column
        return gains

    def _of(self, model: Forest | Gaussian, state: State, rows: np.ndarray) -> np.ndarray:
        """[rows, covered]. Of a number, the share of the variance stands for one of the entropy."""
        if self.positions is None:
            return model.gains(state, rows, entropy_mass)
        variance, levels = partial(variance_mass, self.positions), model.predict(state)[rows].T
        nats = entropy_mass(levels) / np.maximum(variance(levels), SMALLEST_GAIN)
        return np.asarray(model.gains(state, rows, variance) * nats[:, None])

    @cached_property
    def _panels(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The covered columns sorted by feature, those features, and where each one's begin."""
        covered = self.models[0].covered
        owners = covered.owners(self.schema)
        holders, by_feature = np.sort(owners), owners.argsort(kind="stable")
        if overlaps := self.schema.overlaps:
            holders, by_feature = np.nonzero(overlaps.holds[:, covered.slots])
        features, starts = np.unique(holders, return_index=True)
        return by_feature, features, starts

    @cached_property
    def _chances(self) -> tuple[np.ndarray, np.ndarray]:
        """That asking brings each covered column [covered], and is paid for [features].

        They cancel, and are left at 1, unless absence is itself a result.
        """
        covered, schema = self.models[0].covered, self.schema
        present = np.ones(schema.width if covered.absence is None else len(covered.absence.slots))
        if covered.absence:
            present[covered.absence.columns] = covered.absence.present
        paid = np.maximum(present[schema.slots].max(axis=1), RAREST)
        return present[covered.columns].astype(np.float32), paid

    def _open_gates(self, model: Gaussian, state: State, rates: np.ndarray) -> None:
        """A gate is worth what it and the best purchases after it tell, per price."""
        features = model.covered.owners(self.schema)[[gate.column for gate in model.gates]]
        doubt = entropy_mass(model.predict(state).T) / entropy_mass(softmax(model.log_prior))
        gains, prices = self._after_gates
        price = (state.costs * ~state.mask)[:, np.unique(features)].sum(axis=1, keepdims=True)
        rate = doubt * (gains / np.maximum(price + prices, 1)).max(axis=1)
        rate[state.unavailable[:, features].any(axis=1)] = 0
        rates[:, features] = np.maximum(rates[:, features], rate[:, None])

    @cached_property
    def _after_gates(self) -> tuple[np.ndarray, np.ndarray]:
        """The mean information and price of a cell's best 1, 2, … purchases."""
        model = next(m for m in self.models if isinstance(m, Gaussian) and m.gates)
        assert model.cell_log_priors is not None
        gains = model.cell_gains(entropy_mass)
        if self.positions is not None:
            variance, prior = partial(variance_mass, self.positions), softmax(model.log_prior)
            gains = model.cell_gains(variance) * entropy_mass(prior) / variance(prior)
        shares = softmax(np.logaddexp.reduce(model.cell_log_priors, axis=1))
        prices = self.schema.price_list.prices[model.covered.owners(self.schema)]
        best = np.argsort(-gains / np.maximum(prices, 1), axis=1)[:, :PURCHASES_AFTER_GATE]
        gains = np.take_along_axis(gains, best, axis=1)
        return shares @ gains.cumsum(axis=1), shares @ prices[best].cumsum(axis=1)
