import re
import sys
from pathlib import Path
from types import ModuleType

import numpy as np
import pytest

from afa import graph
from afa.core.errors import InputError
from afa.core.method import Method
from afa.graph import METHODS
from afa.models.training import Run
from afa.steps.select import choose
from afa.storage.kinds import KINDS
from afa.storage.parts import load_part, save_part
from tests import toy
from tests.evaluation.handmade import evaluator_of

PAGE = Path(__file__).parents[2] / "docs" / "rivals.md"


@pytest.mark.slow
def test_the_documented_method_is_trained_compared_and_saved(monkeypatch, tmp_path):
    module = ModuleType("afa.selectors.rivals.cheapest")
    monkeypatch.setitem(sys.modules, module.__name__, module)
    exec(re.search(r"```python\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.S)[1], vars(module))
    monkeypatch.setitem(METHODS, "cheapest", module.CHEAPEST)
    monkeypatch.setitem(KINDS, "cheapest", f"{module.__name__}:Cheapest")

    dataset = toy.clinic(penalties=None)
    overrides = {"rivals": {"methods": ["cheapest"]}, "refine": {"enabled": False}}
    settings = toy.settings(toy.TINY | overrides)
    results = graph.run_steps(dataset, settings, Run())
    choice = choose(dataset, results, settings.evaluate, 0)
    evaluator = evaluator_of(choice, results["classifier"])
    assert evaluator.evaluate(tmp_path / "traces.parquet").methods["cheapest"].spent[-1] > 0

    save_part(choice.candidates["cheapest"], tmp_path)
    complete = dataset.test[~np.isnan(dataset.test.values).any(axis=1)]
    trace = load_part(tmp_path, dataset.schema, Method).run(complete)
    assert (trace.order == [1, 4, 2, 3, 5]).all()


def test_an_unknown_rival_is_named():
    with pytest.raises(InputError, match=r"rivals\.methods.*'gfds'.*gdfs"):
        toy.settings({"rivals": {"methods": ["gfds"]}})
