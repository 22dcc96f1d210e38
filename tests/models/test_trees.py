import numpy as np

from afa.models.tables.trees import Trees, boost


def test_the_models_of_single_classes_give_the_whole_models_logits():
    random = np.random.default_rng(0)
    values = random.normal(size=(300, 3)).astype(np.float32)
    values[:, 2] = random.integers(4, size=300)
    labels = (values[:, 0] > 0) + (values[:, 2] == 1).astype(int)
    values[::7, 0] = np.nan
    trees = Trees.of(boost((values, labels), 3, np.array([False, False, True]), 8))
    apart = np.column_stack([booster.predict(values) for booster in trees.by_class()])
    np.testing.assert_allclose(apart, trees.logits(values), atol=1e-5)
