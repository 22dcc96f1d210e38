"""The `budgeted` section of `params.yaml`, and the settings of the `exact_tree` method."""

from typing import Literal

from pydantic import Field

from afa.core.sections import Section

Experiment = Literal["coins", "synthetic", "mushroom", "nursery", "votes", "heart"]

MAX_TREE_STATES = 5_000_000  # when a tree is asked for by itself
MAX_LOSS_STATES = 50_000  # when a tree is solved again for each imagined purchase
DEPTH = 10
STRATEGY = "randomised_look_ahead"
LEVEL = 0.9  # of the interval of a stated error
TAILS = ((1 - LEVEL) / 2, (1 + LEVEL) / 2)


class ExactTreeSettings(Section):
    distribution: Literal["empirical", "naive_bayes"] = Field(
        default="empirical", description="empirical or naive_bayes: what the tree is optimal for"
    )
    prices: Literal["auto", "counted", "bounded"] = Field(
        default="auto",
        description="counted, or only bounded; auto counts them where there are penalties",
    )
    bins: int = Field(
        default=3, ge=2, le=32, description="ranges that a numeric column is cut into"
    )
    smoothing: float | None = Field(
        default=None,
        ge=0,
        description="imaginary cases in each empirical leaf; null regularises by cross-validation",
    )
    max_states: int = Field(
        default=2_000_000,
        ge=1,
        description="a larger search is refused, and left out of evaluation",
    )

    @property
    def cross_validated(self) -> bool:
        return self.smoothing is None and self.distribution == "empirical"


class BudgetedSettings(Section):
    experiments: list[Experiment] = Field(
        default=["coins", "synthetic"],
        description="coins, synthetic; with their data: mushroom, nursery, votes, heart",
    )
    seed: int = Field(default=0, ge=0, description="of every simulation")
    coins: int = Field(default=10, ge=2, le=100, description="coins to choose among")
    flips: int = Field(default=40, ge=1, le=200, description="the largest budget of flips")
    coin_trials: int = Field(
        default=200, ge=2, description="paired trials for each prior and budget"
    )
    synthetic_trials: int = Field(default=3, ge=2, description="generated problems of each kind")
    folds: int = Field(default=5, ge=2, description="of the cross-validation on real data")
    repeats: int = Field(default=1, ge=1, description="of the whole cross-validation")
    purchases: int = Field(
        default=100, ge=1, description="the learner's budget, in cells at price 1"
    )
    case_budget: int = Field(
        default=3, ge=1, description="features per case, for the classifier on heart"
    )
    depth: int = Field(default=DEPTH, ge=1, description="purchases that the look-ahead imagines")
