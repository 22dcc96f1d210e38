"""The budget of a table: its default, and what makes one unusable."""

from afa.core.errors import InputError
from afa.core.prices import (
    MAX_MONEY,
    UNITS_PER_MONEY,
    Feature,
    PriceList,
    is_finite_number,
    to_units,
)
from afa.core.schema import DEFAULT_BUDGET


def settle_budget(budget: float | None, features: tuple[Feature, ...], priced: bool) -> float:
    price_list = PriceList(features)
    if budget is None:
        if priced:
            return price_list.total() / UNITS_PER_MONEY
        return float(min(DEFAULT_BUDGET, len(features)))
    if not (is_finite_number(budget) and 0 < budget <= MAX_MONEY):
        raise InputError(
            f"The budget must be a number above 0 and at most {MAX_MONEY:,.0f}, not {budget!r}."
        )
    cheapest = (price_list.prices + price_list.fees)[~price_list.free].min()
    if to_units(budget) < cheapest:
        raise InputError(
            f"A budget of {float(budget):,.10g} buys nothing: the cheapest feature costs "
            f"{cheapest / UNITS_PER_MONEY:,.10g}. Raise it."
        )
    return float(budget)
