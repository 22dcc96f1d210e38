import numpy as np
import pytest
import torch

from afa.core.acquisition import acquire
from afa.models.scaling import NormalScores
from afa.models.tables.torch_network import TableBackbone
from afa.selectors.lists import RandomOrder
from afa.steps.stage1 import TorchTransformer
from tests import toy

DATASET = toy.gated(branches=9, budget=8)


def network(layers=2, context=3):
    torch.manual_seed(0)
    backbone = TableBackbone(DATASET.schema, NormalScores.fit(DATASET.train.values), 16, 0.3, 0)
    return TorchTransformer(backbone, [], 6, layers, 2, 16, context).eval()


@pytest.mark.parametrize("layers", [1, 3])
def test_a_step_cannot_see_later_steps(layers):
    values, order = torch.tensor(DATASET.test.values), torch.arange(8).repeat(len(DATASET.test), 1)
    other_values, other_order = values.clone(), order.clone()
    other_values[:, 4:] = values.flip(0)[:, 4:]
    other_order[:, 4:] = torch.tensor([9, 8, 7, 6])
    policy = network(layers)
    pairs = zip(
        policy.along(values, order, None),
        policy.along(other_values, other_order, None),
        strict=True,
    )
    for logits, other in pairs:
        assert torch.equal(logits[:, :5], other[:, :5])
        assert not torch.allclose(logits[:, 5], other[:, 5])


@pytest.mark.parametrize(("layers", "context"), [(1, 4), (3, 2), (2, 50)])
@pytest.mark.parametrize("every", [1, 3])
def test_numpy_step_by_step_equals_torch_on_whole_sequences(layers, context, every):
    """A live case may skip steps, when its user picks features unasked."""
    policy, cached = network(layers, context), {}
    method = policy.as_method()

    class Recorder:
        def score(self, state):
            if state.step % every:
                return np.random.default_rng(0).random(state.mask.shape)
            cached[state.step] = method.selector.score(state)
            return cached[state.step]

    trace = acquire(DATASET.schema, Recorder(), method.predictor, DATASET.test)
    features, classes = policy.along(
        torch.tensor(DATASET.test.values), torch.tensor(trace.order), None
    )
    assert max(cached) >= 6
    for step, logits in cached.items():
        np.testing.assert_allclose(logits, features[:, step].detach(), atol=1e-5, rtol=0)
    np.testing.assert_allclose(classes.softmax(dim=2).detach(), trace.probabilities, atol=1e-5)


def test_both_ways_of_scaling_agree():
    random = np.random.default_rng(0)
    counts = random.exponential(size=200) * (random.random(200) < 0.1)
    seen = np.float32([random.normal(size=200), counts, random.integers(2, size=200), [7] * 200]).T
    scaling = NormalScores.fit(seen)
    new = np.vstack([seen, 9 * random.normal(size=(50, 4))]).astype(np.float32)
    cells = scaling.transform_cells(new, np.tile(np.arange(4), (len(new), 1)))
    np.testing.assert_allclose(cells, scaling.transform(new), atol=1e-4)


def test_numpy_equals_torch_with_panels_categories_free_columns_and_gaps():
    dataset = toy.clinic()
    backbone = TableBackbone(dataset.schema, NormalScores.fit(dataset.train.values), 16, 0.3, 0)
    torch.nn.init.normal_(backbone.eval().table)
    cases = dataset.test[np.tile(np.arange(len(dataset.test)), 2)]  # repeated, as in a sweep
    trace = acquire(dataset.schema, RandomOrder(0), backbone.runnable(), cases)
    inputs = map(torch.tensor, (cases.values, trace.order))
    expected = backbone.head(backbone.embed_prefixes(*inputs)).softmax(dim=2).detach()
    np.testing.assert_allclose(trace.probabilities, expected, atol=1e-5)
