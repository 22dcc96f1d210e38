import numpy as np
import pytest
import torch

from afa.core.acquisition import acquire
from afa.methods.ranking.decision_transformer import DecisionTransformer
from afa.models.scaling import NormalScores
from afa.models.tables.backbone import TableBackbone, scale_cells
from tests import toy

DATASET = toy.gated(branches=9, budget=8)


def network(layers=2, context=3):
    torch.manual_seed(0)
    backbone = TableBackbone(DATASET.schema, NormalScores.fit(DATASET.train.values), 16, 0.3, 0)
    return DecisionTransformer(DATASET.schema, backbone, [], 6, layers, 2, 16, context).eval()


@pytest.mark.parametrize("layers", [1, 3])
def test_a_step_cannot_see_later_steps(layers):
    values, order = torch.tensor(DATASET.test.values), torch.arange(8).repeat(len(DATASET.test), 1)
    other_values, other_order = values.clone(), order.clone()
    other_values[:, 4:] = values.flip(0)[:, 4:]
    other_order[:, 4:] = torch.tensor([9, 8, 7, 6])
    policy = network(layers)
    pairs = zip(
        policy.teach(values, order, None),
        policy.teach(other_values, other_order, None),
        strict=True,
    )
    for logits, other in pairs:
        assert torch.equal(logits[:, :5], other[:, :5])
        assert not torch.allclose(logits[:, 5], other[:, 5])


@pytest.mark.parametrize(("layers", "context"), [(1, 4), (3, 2), (2, 50)])
@pytest.mark.parametrize("every", [1, 3])
def test_cached_and_uncached_decoding_agree(layers, context, every):
    """A live case may skip steps, when its user picks features unasked."""
    policy, cached = network(layers, context), {}

    class Recorder:
        def score(self, state):
            if state.step % every:
                return torch.rand(state.mask.shape)
            cached[state.step] = policy.score(state)
            return cached[state.step]

    trace = acquire(DATASET.schema, Recorder(), policy.backbone, DATASET.test)
    features, classes = policy.teach(
        torch.tensor(DATASET.test.values), torch.tensor(trace.order), None
    )
    assert max(cached) >= 6
    for step, logits in cached.items():
        torch.testing.assert_close(logits, features[:, step], atol=1e-5, rtol=0)
    np.testing.assert_allclose(classes.softmax(dim=2).detach(), trace.probabilities, atol=1e-5)


def test_both_ways_of_scaling_agree():
    random = np.random.default_rng(0)
    counts = random.exponential(size=200) * (random.random(200) < 0.1)
    seen = np.float32([random.normal(size=200), counts, random.integers(2, size=200), [7] * 200]).T
    scaling = NormalScores.fit(seen)
    new = np.vstack([seen, 9 * random.normal(size=(50, 4))]).astype(np.float32)
    tables = map(torch.tensor, (scaling.knots, scaling.scores, new))
    scaled = scale_cells(*tables, torch.arange(4).repeat(len(new), 1))
    np.testing.assert_allclose(scaled, scaling.transform(new), atol=1e-4)
