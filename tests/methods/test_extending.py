import re
from pathlib import Path

import numpy as np
import pytest

from afa.core.errors import InputError
from afa.core.method import Method
from afa.core.parts import Part, load_part, save_part
from afa.methods.rivals.settings import RivalSettings
from afa.methods.rivals.training import RIVALS, train_rivals
from afa.models.classifier import train_classifier
from afa.models.training import Run
from tests import toy
from tests.methods.conftest import settings

PAGE = Path(__file__).parents[2] / "docs" / "architecture.md"


def test_the_documented_policy_trains_saves_and_runs(monkeypatch, tmp_path):
    monkeypatch.setattr(Part, "kinds", dict(Part.kinds))
    example = {"__name__": __name__}
    exec(re.search(r"```python\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.S)[1], example)
    monkeypatch.setitem(RIVALS, "cheapest", example["train_cheapest"])

    dataset = toy.clinic()
    classifier = train_classifier(dataset, settings(toy.TINY).classifier, Run())
    methods = train_rivals(dataset, classifier, RivalSettings(methods=["cheapest"]), Run())
    save_part(methods["cheapest"], tmp_path)
    complete = dataset.test[~np.isnan(dataset.test.values).any(axis=1)]
    trace = load_part(tmp_path, dataset.schema, Method).run(complete)
    assert (trace.order == [1, 4, 2, 3, 5]).all()


def test_an_unknown_rival_is_named():
    with pytest.raises(InputError, match=r"rivals\.methods: 'gfds' is not one of .*gdfs"):
        train_rivals(toy.clinic(), None, RivalSettings(methods=["gfds"]), Run())
