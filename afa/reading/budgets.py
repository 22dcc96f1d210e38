"""`--budget` and `--mean-budget`. What no policy could keep or use is refused before training."""

from dataclasses import replace

import numpy as np

from afa.core.dataset import Dataset
from afa.core.errors import InputError
from afa.core.prices import UNITS_PER_MONEY, Feature, PriceList, to_units
from afa.core.schema import DEFAULT_BUDGET
from afa.reading.cells.spelling import listing


def settle_budget(budget: float | None, features: tuple[Feature, ...], priced: bool) -> float:
    price_list = PriceList(features)
    if budget is None:
        if priced:
            return price_list.total() / UNITS_PER_MONEY
        return float(min(DEFAULT_BUDGET, len(features)))
    cheapest = (price_list.prices + price_list.fees)[~price_list.free].min()
    if to_units(budget) < cheapest:
        raise InputError(
            f"A budget of {budget:,.10g} buys nothing: the cheapest feature costs "
            f"{cheapest / UNITS_PER_MONEY:,.10g}. Raise it."
        )
    return budget


def with_mean_budget(dataset: Dataset, amount: float | None, notes: list[str]) -> Dataset:
    if amount is None:
        return dataset
    schema, prices = dataset.schema, dataset.schema.price_list
    problem = f"A mean budget of {amount:,.10g}"
    if amount > schema.budget:
        raise InputError(
            f"{problem} is above the {schema.budget:,.10g} that one case may cost. It is an "
            "amount per case: lower it, or raise --budget."
        )
    if mandatory := sorted(set(schema.always) - {one.feature for one in schema.conditions}):
        ordered = np.isin([feature.name for feature in schema.features], mandatory)
        had = schema.layout.available(dataset.train.values) | schema.is_not_ordered
        if amount < (least := prices.totals(had & ordered).mean() / UNITS_PER_MONEY):
            raise InputError(
                f"{problem} cannot be kept: what is always ordered, {listing(mandatory)}, costs "
                f"{least:,.4g} a case. Raise it, or change `always` in the price list."
            )
    cheapest = prices.costs(prices.free).min() / UNITS_PER_MONEY
    if amount < cheapest and not prices.free.any() and not schema.always:
        raise InputError(
            f"{problem} buys nothing: no column is free, so all cases begin with the same "
            f"purchase, and the cheapest costs {cheapest:,.10g}. Raise it."
        )
    notes.append(f"Mean budget: {amount:,.10g} a case.")
    return replace(dataset, schema=replace(schema, mean_budget=amount))
