"""How the rankings differ, and how well the two stages follow them. No single case is shown."""

from dataclasses import replace

import numpy as np
import torch

from afa.core.dataset import Cases, Dataset
from afa.core.prices import UNITS_PER_MONEY
from afa.core.privacy import FEWEST_SHOWN
from afa.core.state import Selector
from afa.metrics.rankings import RankingSummary, Walk
from afa.models.training import Feeder
from afa.selectors.lists import FixedOrder
from afa.selectors.rankings import Rankings
from afa.steps.sequences import StepMaker, ranked

MOST_FEATURES, MOST_CLASSES, TOP = 12, 10, 5
MAX_CASES = 2000
THIRDS = ("low", "middle", "high")  # of a number's levels, in the place of classes
CPU = torch.device("cpu")


def summarise(
    dataset: Dataset, maker: StepMaker, selectors: dict[str, Selector], held_out: Cases
) -> RankingSummary:
    """Of the training cases' rankings, and of the `selectors` of both stages on `held_out`."""
    schema, rankings, names = dataset.schema, maker.rankings, maker.rankings.names
    cases = dataset.train[ranked(dataset.train, rankings).numpy()].each_once.sample(MAX_CASES, 0)
    for_sale = ~schema.price_list.free
    importance, places = rankings.importance_of(cases.ids) * for_sale, rankings.places(cases.ids)
    shown = np.argsort(-importance.mean(axis=0), kind="stable")[: min(MOST_FEATURES, sum(for_sale))]
    patients = cases.ids if cases.groups is None else cases.groups
    classes, class_of = schema.classes, cases.labels
    if schema.numbers:
        classes, class_of = THIRDS, len(THIRDS) * cases.labels // len(classes)
    members = {label: class_of == label for label in np.unique(class_of)}
    sizes = {label: len(np.unique(patients[rows])) for label, rows in members.items()}
    largest = sorted(sizes, key=lambda label: -sizes[label])[:MOST_CLASSES]
    labels = [label for label in largest if sizes[label] >= FEWEST_SHOWN]
    means = {label: importance[members[label]].mean(axis=0) + 1e-12 for label in sorted(labels)}

    walks = {}
    for label in labels[:1]:  # a made-up case: the class's medians, and its mean attributions
        values = np.sort(cases.values[members[label]], axis=0)  # with the empty cells last
        middles = (~np.isnan(values)).sum(axis=0, keepdims=True) // 2
        case = Cases.unlabelled(np.take_along_axis(values, middles, axis=0))
        own = replace(maker, rankings=Rankings.of(schema, case, means[label][None]))
        for stage, selector in (("stage1", None), ("stage2", selectors["stage2"])):
            steps = own.make_plain(Feeder(schema, case, CPU), selector)
            taken = steps.bought >= 0
            walks[stage] = Walk(
                bought=[names[feature] for feature in steps.bought[taken]],
                targets=[names[feature] for feature in steps.targets[taken]],
                remaining=(steps.remaining[taken] / UNITS_PER_MONEY).tolist(),
            )

    one_order = FixedOrder(maker.opening).followed_by(places.mean(axis=0).argsort().tolist())
    hit_rates = {}
    for name, selector in (selectors | {"one order for all": one_order}).items():
        hits, counted = maker.hits(held_out, selector)
        enough = np.flatnonzero(counted >= FEWEST_SHOWN)
        hit_rates[name] = {int(step) + 1: float(hits[step] / counted[step]) for step in enough}
    top = int(np.clip(sum(for_sale) // 3, 1, TOP))
    return RankingSummary(
        opening=[names[feature] for feature in maker.opening],
        features=[names[feature] for feature in shown],
        by_class={str(classes[k]): (v[shown] / v.sum()).tolist() for k, v in means.items()},
        places=np.percentile(places[:, shown] + 1, [10, 25, 50, 75, 90], axis=0).T.tolist(),
        top=top,
        shared=_shared(places < top, list(members.values())) | {"chance": top / sum(for_sale)},
        example_class=str(classes[labels[0]]) if labels else None,
        walks=walks,
        hit_rates=hit_rates,
    )


def _shared(leads: np.ndarray, classes: list[np.ndarray]) -> dict[str, float]:
    """Of the features that `leads` [cases, features] marks: the mean over all pairs of cases."""
    counts, top = np.array([leads[rows].sum(axis=0) for rows in classes]), leads[0].sum()
    overlaps = counts @ counts.T / top  # [classes, classes]; a case also meets itself
    sizes = counts.sum(axis=1) / top
    within, pairs = overlaps.trace(), sizes @ sizes
    return {
        "same": float((within - len(leads)) / max(pairs - len(leads), 1)),
        "different": float((overlaps.sum() - within) / max(len(leads) ** 2 - pairs, 1)),
    }
