"""The textbook method: naive Bayes on binned columns, which asks for the most information."""

import numpy as np

from afa.core.dataset import Cases, Dataset
from afa.core.schema import Schema
from afa.models.classifier import Classifier
from afa.models.cross_fitting import ByFold, Candidate, CrossFitted
from afa.models.tables.columns import CoveredColumns
from afa.models.tables.mixture import Forest, bin_edges
from afa.selectors.information_gain.selector import InformationGain
from afa.selectors.lists import FixedOrder

MAX_CASES, MAX_COLUMNS = 100_000, 600


def train(dataset: Dataset, classifier: Classifier, *_: object) -> Candidate:
    schema, held = dataset.schema, classifier.held_out(dataset)
    final, *by_fold = (_fit(schema, c) for c in (dataset.development, *(f.train for f in held)))
    asking, *by_fold_asking = (
        InformationGain(schema, [model], FixedOrder([]), lead=1) for model in (final, *by_fold)
    )
    cross_fitted = CrossFitted.of(by_fold_asking, ByFold.of(by_fold, held), held)
    return Candidate(schema, asking, final, cross_fitted=cross_fitted)


def _fit(schema: Schema, cases: Cases) -> Forest:
    """One component for each class, smoothed by one case that is spread over a column's bins."""
    cases, classes = cases.sample(MAX_CASES, 0), len(schema.classes)
    covered = CoveredColumns.fit(schema, cases, np.zeros(schema.width), limit=MAX_COLUMNS)
    scores = covered.transform(cases.values)
    edges = bin_edges(scores, cases.labels)
    rows, columns = np.nonzero(~np.isnan(scores))
    bins = (scores[..., None] > edges).sum(axis=2)[rows, columns]
    counts = np.zeros((classes, 1, edges.shape[1] + 1, len(edges)), dtype=np.float32)
    np.add.at(counts, (cases.labels[rows], 0 * rows, bins, columns), 1)
    used = counts.any(axis=0)
    counts += (used + 1e-4) / np.maximum(used.sum(axis=1), 1)
    sizes = np.bincount(cases.labels, minlength=classes).astype(np.float32) + 0.5
    histograms = counts / counts.sum(axis=2, keepdims=True)
    return Forest(covered, edges, np.log(sizes)[:, None, None], histograms)
