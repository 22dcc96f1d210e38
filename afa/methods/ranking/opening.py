"""The features that every case buys first, by forward selection on the masked predictor."""

import numpy as np
import torch
from torch.nn import functional as F

from afa.core.dataset import Cases, Dataset
from afa.core.prices import to_units
from afa.core.schema import Schema
from afa.core.selection import clearly_positive
from afa.models.backbone import Backbone

CANDIDATE_VALUES_PER_BATCH = 2**15
# Beyond this share of the budget, a purchase for everyone has to prove itself on validation cases.
CHEAP_SHARE = 0.25


@torch.no_grad()
def losses_after_each(backbone: Backbone, cases: Cases, order: list[int]) -> np.ndarray:
    """Log loss with each feature added to `order`: [cases, features + 1].

    The last column is the loss with `order` alone, as is that of a free or bought feature.
    """
    schema, device = backbone.schema, backbone.device
    new = ~schema.price_list.free
    new[order] = False
    candidates = torch.tensor(np.flatnonzero(new), device=device)
    losses = np.empty((len(cases), len(new) + 1), dtype=np.float32)
    size = int(np.clip(CANDIDATE_VALUES_PER_BATCH // len(new), 1, 256))
    for start in range(0, len(cases), size):
        batch = cases[start : start + size]
        values = torch.tensor(batch.values, device=device).float()
        bought = torch.tensor(order, dtype=torch.long, device=device).expand(len(batch), -1)
        last = bought.new_full((len(batch), 1), len(order))
        logits = backbone.head(backbone.embed_prefixes(values, bought, last))
        logits = logits.repeat(1, len(new) + 1, 1)  # [cases, features + 1, classes]
        logits[:, candidates] = backbone.logits_after_each(values, bought, candidates)
        labels = torch.tensor(batch.labels, device=device)[:, None].expand(-1, len(new) + 1)
        loss = F.cross_entropy(logits.transpose(1, 2), labels, reduction="none")
        losses[start : start + size] = loss.cpu().numpy()
    return losses


def gains_per_price(backbone: Backbone, cases: Cases, order: list[int]) -> np.ndarray:
    """Each feature's fall in log loss per unit, -inf if it cannot follow: [cases, features]."""
    schema = backbone.schema
    prices = schema.price_list
    mask = prices.free.copy()
    mask[order] = True
    costs = prices.costs(mask)
    fits = ~mask & (costs <= to_units(schema.budget) - prices.total(mask))
    if not fits.any():
        return np.full((len(cases), len(mask)), -np.inf)
    losses = losses_after_each(backbone, cases, order)
    return np.where(fits, (losses[:, -1:] - losses[:, :-1]) / np.maximum(costs, 1), -np.inf)


def forward_selection(backbone: Backbone, schema: Schema, cases: Cases, length: int) -> list[int]:
    order: list[int] = []
    while len(order) < min(length, schema.most_steps):
        gains = gains_per_price(backbone, cases, order).mean(axis=0)
        if gains.max() == -np.inf:
            break
        order.append(int(gains.argmax()))
    return order


def choose_opening(dataset: Dataset, backbone: Backbone, length: int, seed: int) -> list[int]:
    """Select on training cases, and end the opening where validation cases speak against it."""
    schema, prices = dataset.schema, dataset.schema.price_list
    limit = backbone.opening_cases
    train, held_out = dataset.train.sample(limit, seed), dataset.validation.sample(limit, seed)
    opening = forward_selection(backbone, schema, train, length)
    for position, feature in enumerate(opening):
        mask = np.isin(np.arange(len(schema.features)), opening[: position + 1])
        cheap = prices.total(mask) <= CHEAP_SHARE * to_units(schema.budget)
        plain = cheap and not prices.free.any() and not schema.priced
        if not backbone.may_shorten_opening or plain or (position == 0 and not prices.free.any()):
            continue
        if not _suits_everyone(backbone, train, held_out, opening[:position], feature):
            return opening[:position]
    return opening


def _suits_everyone(
    backbone: Backbone, train: Cases, held_out: Cases, order: list[int], feature: int
) -> bool:
    """Whether `feature` helps, and a shallow tree on what is known cannot pick better."""
    from sklearn.tree import DecisionTreeRegressor

    schema = backbone.schema
    gains, held_out_gains = (gains_per_price(backbone, cases, order) for cases in (train, held_out))
    if not clearly_positive(held_out_gains[:, feature], 1, held_out.groups):
        return False
    options = np.flatnonzero(np.isfinite(gains[0]))
    known = np.isin(schema.owners, order) | schema.price_list.free[schema.owners]
    tree = DecisionTreeRegressor(max_depth=2, min_samples_leaf=0.05, random_state=0)
    tree.fit(train.values[:, known], gains[:, options] / (gains[:, options].std() + 1e-30))
    picks = options[tree.predict(held_out.values[:, known]).reshape(len(held_out), -1).argmax(1)]
    advantage = held_out_gains[np.arange(len(held_out)), picks] - held_out_gains[:, feature]
    return not clearly_positive(advantage, 2, held_out.groups)
