"""The prices of a round, as the page and the terminal show them."""

from afa.core.prices import Feature
from afa.running.case import Case


def round_prices(case: Case) -> dict[Feature, float]:
    """What to order next. A shared fee is in its first feature's price, so the prices add up."""
    alone, prices = case.affordable, dict[Feature, float]()
    for feature in case.next_round():
        paid = feature.group is not None and any(other.group == feature.group for other in prices)
        prices[feature] = feature.price if paid else alone[feature]
    return prices
