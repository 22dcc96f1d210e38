"""A study's classifier as it is saved: without the columns that it has no result of.

Nothing shows what kind of value such a column holds, so new cases could not be read by it.
"""

from dataclasses import replace

import numpy as np

from afa.budgeted.study.study import Study
from afa.budgeted.trees.bins import Bins
from afa.budgeted.trees.distributions import Beliefs
from afa.budgeted.trees.table_tree import TableTree


def unseen_headings(study: Study) -> list[str]:
    headings = [column.heading for column in study.table.schema.columns]
    seen = {headings[slot] for slot in np.flatnonzero(~np.isnan(study.values).all(axis=0))}
    return [heading for heading in dict.fromkeys(headings) if heading not in seen]


def policy_tree(study: Study) -> TableTree:
    tree, schema, unseen = study.classifier, study.table.schema, set(unseen_headings(study))
    slots = [slot for slot, column in enumerate(schema.columns) if column.heading not in unseen]
    if not slots:  # a policy needs a column; one without categories takes any text in a file
        columns = tuple(replace(column, kind="categorical") for column in schema.columns)
        return replace(tree, bins=replace(tree.bins, schema=replace(schema, columns=columns)))
    columns = tuple(schema.columns[slot] for slot in slots)
    names = {column.name for column in columns}
    features = tuple(
        replace(feature, columns=kept)
        for feature in schema.features
        if (kept := tuple(name for name in feature.columns if name in names))
    )
    schema, values = replace(schema, columns=columns, features=features), study.values[:, slots]
    bins = Bins.fit(schema, values, study.ledger.options.bins)
    outcomes, classes = bins.outcomes(values), len(schema.classes)
    beliefs = Beliefs.tally(outcomes, study.table.labels, bins.sizes, classes)
    return replace(tree, bins=bins, model=beliefs.model)
