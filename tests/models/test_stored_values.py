import re

import numpy as np
import pytest
from safetensors.numpy import load_file

from afa import graph
from afa.models.scaling import NormalScores
from afa.models.training import Run
from afa.storage.parts import ARRAYS_FILE, STRUCTURE_FILE, save_part
from tests import toy

QUICK = {"epochs": 1, "max_updates": 2}


def test_no_saved_method_holds_a_value_that_one_case_alone_has(tmp_path):
    random = np.random.default_rng(0)
    values = random.normal(500, 10, size=(300, 4))
    values[7], values[11] = 98765.4321, -54321.9876
    dataset = toy.split(toy.plain_schema(4, 2), values, values[:, 0] + values[:, 1] > 1000)
    rivals = {"methods": ["eddi"], "width": 8, "pretraining": QUICK, "eddi": QUICK}
    results = graph.run_steps(dataset, toy.settings(toy.TINY | {"rivals": rivals}), Run())
    for name in ("stage2", "fixed_list", "refined", "eddi"):
        save_part(results[name], tmp_path)
        written = re.findall(r"-?\d+\.\d+", (tmp_path / STRUCTURE_FILE).read_text())
        arrays = [a.ravel() for a in load_file(tmp_path / ARRAYS_FILE).values()]
        stored = np.concatenate([np.array(written, dtype=float), *arrays]).astype(np.float32)
        assert not np.isclose(stored[:, None], values[[7, 11], 0], rtol=0.01).any(), name
        assert np.isin(dataset.development.values, stored).mean() < 0.02, name  # by chance


@pytest.mark.parametrize(
    "column",
    [
        np.r_[np.zeros(197), np.ones(3)],
        np.r_[np.zeros(150), np.geomspace(1e-4, 1e3, 50)],
        np.linspace(7.35, 7.45, 200),
        np.array([1.0, 2.0, 3.0]),
        np.array([-3e38, -1e38, 0, 1e38, 3e38]).repeat([2, 5, 5, 5, 2]),
    ],
)
def test_scaling_still_tells_values_apart(column):
    values = column.astype(np.float32)[:, None]
    scaled = NormalScores.fit(values).transform(values)[:, 0]
    assert (np.diff(scaled) >= 0).all() and scaled[-1] > scaled[0]
    assert len(np.unique(scaled)) >= 0.9 * len(np.unique(column))
