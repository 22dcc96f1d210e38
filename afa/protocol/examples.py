"""The cases that a flowchart learns from, with what the policy made of each."""

from dataclasses import dataclass, replace

import numpy as np

from afa.core.acquisition import batch_slices
from afa.core.dataset import Cases
from afa.core.method import Method
from afa.core.prices import UNITS_PER_MONEY
from afa.core.state import STOP
from afa.protocol.chart import Box
from afa.protocol.ordering import Rules

# The policy's probabilities are far less noisy than labels; the labels correct its mistakes.
POLICY_SHARE = 0.5


@dataclass(frozen=True)
class Examples:
    rules: Rules
    values: np.ndarray  # [cases, width]: NaN for what cannot be had
    had: np.ndarray  # [cases, features]: what an order would bring, and so be paid for
    labels: np.ndarray  # [cases]
    targets: np.ndarray  # [cases, classes]: the label, blended with the policy's probabilities
    bought: np.ndarray  # [cases, features]: 1 if the policy did, and a hair less for each wait

    @staticmethod
    def of(policy: Method, cases: Cases) -> "Examples":
        schema, rules = policy.schema, Rules(policy)
        targets = (1 - POLICY_SHARE) * np.eye(len(schema.classes))[cases.labels]
        bought = np.zeros((len(cases), len(schema.features)))
        for batch in batch_slices(schema, len(cases)):
            trace = policy.run(cases[batch], ends_only=True)
            targets[batch] += POLICY_SHARE * trace.probabilities[:, -1]
            rows, steps = np.nonzero(trace.order != STOP)
            bought[batch][rows, trace.order[rows, steps]] = 1 - 1e-4 * steps
        values = rules.obtainable(cases.values)
        had = schema.layout.available(values)
        return Examples(rules, values, had, cases.labels, targets, bought)

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: np.ndarray) -> "Examples":
        arrays = ("values", "had", "labels", "targets", "bought")
        return replace(self, **{name: getattr(self, name)[rows] for name in arrays})

    def costs(self, chart: Box, penalties: np.ndarray, before: tuple[int, ...] = ()) -> np.ndarray:
        """Price plus expected penalty [cases], once the features in `before` are ordered."""
        costs, waiting = np.zeros(len(self)), [(chart, np.arange(len(self)), before)]
        while waiting:
            box, rows, ordered = waiting.pop()
            if box.orders:
                price = self.rules.price(ordered, box.orders, self.had[rows])
                costs[rows] += price / UNITS_PER_MONEY
            if box.question is None:
                costs[rows] += self.targets[rows] @ penalties[:, box.decision]
            waiting += [(*part, sum(box.orders, ordered)) for part in box.parted(self.values, rows)]
        return costs
