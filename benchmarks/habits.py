"""Complete tables, and three habits of ordering that leave gaps in them."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.special import expit
from scipy.stats import rankdata

from afa.core.dataset import SPLITS, Cases, Dataset
from afa.core.layouts import Column
from afa.core.prices import Feature
from afa.core.schema import Schema
from afa.reading.splits.splitting import split_by_class

HABITS = ("random", "earlier", "judgement")
RAREST_ORDER = 0.15  # every kind of patient has each test at least this often

_FEATURES = (
    Feature("age", ("age",), 0),
    Feature("pulse", ("pulse",), 0),
    Feature("ecg", ("ecg",), 8),
    Feature("crp", ("crp",), 6),
    Feature("lactate", ("lactate",), 12),
    Feature("troponin", ("troponin",), 20),
    Feature("blood_count", ("white", "neutrophils", "platelets"), 10),
    Feature("ferritin", ("ferritin",), 15),
    Feature("scan", ("scan",), 90),
)
_KINDS = {"ecg": ("normal", "fast", "ischaemic"), "scan": ("clear", "doubtful", "finding")}
EMERGENCY = Schema(
    "ill",
    ("no", "yes"),
    _FEATURES,
    budget=161,
    priced=True,
    penalties=((0, 400), (2000, 0)),
    columns=tuple(
        Column(name, "categorical", _KINDS[name]) if name in _KINDS else Column(name)
        for feature in _FEATURES
        for name in feature.columns
    ),
    positive=1,
)


def emergency_cases(count: int, random: np.random.Generator) -> Cases:
    """15% are ill, of the heart or by an infection. Results are skewed, and share their causes."""

    def noise(spread: float = 1) -> np.ndarray:
        return random.normal(0, spread, count)

    ill = random.random(count) < 0.15
    heart = ill & (random.random(count) < 0.4)
    severity, inflamed = 1.2 * ill + noise(), 1.6 * (ill & ~heart) + noise()
    age, white = 55 + 8 * ill + noise(17), 0.3 * inflamed + noise(0.25)
    values = [
        age,
        82 + 7 * severity + noise(13),
        np.digitize(1.6 * heart + 0.3 * severity + noise(), [0.8, 1.8]),
        np.exp(2 + 0.9 * inflamed + noise(0.7)),
        np.exp(0.3 + 0.35 * severity + 0.3 * ill + noise(0.3)),
        np.exp(2 + 2.4 * heart + 0.02 * (age - 55) + noise(0.8)),
        8 * np.exp(white),
        5 * np.exp(1.2 * white + 0.1 * ill + noise(0.1)),
        250 - 15 * severity + noise(60),
        np.exp(4.5 + noise()),
        np.digitize(2.8 * ill + noise(), [1.2, 2.0]),
    ]
    return Cases(np.arange(count), np.column_stack(values).astype(np.float32), ill.astype(np.int64))


def emergency(_: Path, seed: int, rows: int = 4000) -> Dataset:
    cases = emergency_cases(rows, np.random.default_rng([seed, rows]))
    splits = split_by_class(cases.labels, seed)
    return Dataset(EMERGENCY, *(cases[splits == split] for split in range(len(SPLITS))))


def with_gaps(dataset: Dataset, habit: str, seed: int) -> Dataset:
    """About half of the results are hidden. The gaps that the table had stay what they were.

    `earlier`: the cheapest third of the tests is always taken, and the others if those look bad.
    `judgement`: tests are taken from those who look ill, which the table does not record.
    """
    schema, random = dataset.schema, np.random.default_rng([seed, HABITS.index(habit)])
    cases = Cases.join([getattr(dataset, split) for split in SPLITS])
    prices = schema.price_list
    hidden = ~prices.free & ~np.isnan(cases.values)[:, schema.slots].any(axis=(0, 2))
    ill = cases.labels != np.bincount(cases.labels).argmax()
    if habit == "earlier":
        cheapest = np.argsort(np.where(hidden, prices.prices + prices.fees, np.inf), kind="stable")
        hidden[cheapest[: hidden.sum() // 3]] = False
        ranks = rankdata(np.nan_to_num(cases.values[:, ~hidden[schema.owners]]), axis=0)
        ranks -= ranks.mean(axis=0)
        looks = ranks @ np.linalg.lstsq(ranks, ill - ill.mean())[0]
    else:
        looks = 2 * ill + random.normal(size=len(cases))
    looks = (habit != "random") * (looks - looks.mean()) / looks.std()
    chance = expit(2 * looks - 0.4 * (habit != "random")).clip(RAREST_ORDER, 0.95)
    gaps = hidden & (random.random((len(cases), len(hidden))) > chance[:, None])
    cases = replace(cases, values=np.where(gaps[:, schema.owners], np.nan, cases.values))
    names = tuple(schema.features[index].name for index in np.flatnonzero(hidden))
    ends = np.cumsum([len(getattr(dataset, split)) for split in SPLITS])
    parts = (cases[rows] for rows in np.split(np.arange(len(cases)), ends[:-1]))
    return Dataset(replace(schema, not_ordered=names), *parts)
