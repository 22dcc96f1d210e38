"""Training the method `exact_tree`. Running a saved one needs nothing of this."""

from afa.budgeted.settings import ExactTreeSettings
from afa.budgeted.trees.cross_validation import regularised_tree
from afa.budgeted.trees.exact_tree import as_method
from afa.budgeted.trees.held_out import Expectation, expectation, results_on
from afa.budgeted.trees.table_tree import TableTree, fit_table_tree
from afa.core.dataset import Cases, Dataset
from afa.core.method import Method
from afa.core.schema import Schema


def train_exact_tree(dataset: Dataset, settings: ExactTreeSettings) -> Method:
    """On the training and validation rows. A tree of the training rows stands in on the latter.

    Raises TooLargeError, at once, if the search would exceed `settings.max_states`.
    """
    final = _method(dataset.schema, dataset.development, settings)
    return _method(dataset.schema, dataset.train, settings).refitted(final)


def _method(schema: Schema, cases: Cases, settings: ExactTreeSettings) -> Method:
    if settings.cross_validated:
        return as_method(regularised_tree(schema, cases, settings)[0])
    return as_method(fit_table_tree(schema, cases, settings))


def fit_with_expectation(
    dataset: Dataset, settings: ExactTreeSettings, greedy: bool
) -> tuple[TableTree, Cases, Expectation]:
    """For a tree by itself. Also returns the cases that it was fitted to; no test row is read."""
    if settings.cross_validated:
        cases = dataset.development
        tree, expected = regularised_tree(dataset.schema, cases, settings, greedy)
        if expected:
            return tree, cases, expected
    tree, held = fit_table_tree(dataset.schema, dataset.train, settings, greedy), dataset.validation
    expected = expectation(results_on(tree, held), held.groups, tree.problem.penalties)
    return tree, dataset.train, expected
