import gc
import os

import pytest

from afa.policy import Policy
from tests.evaluation.handmade import methods, routed

# Containers often set it and users seldom do. It would hide output that a command holds back.
os.environ.pop("PYTHONUNBUFFERED", None)
gc.set_threshold(20_000)  # a full collection is slow with all libraries loaded

SLOW_FIXTURES = {"wheel", "browser", "environment"}


@pytest.hookimpl(tryfirst=True)  # before `-m` selects
def pytest_collection_modifyitems(items):
    for item in items:
        if SLOW_FIXTURES & set(item.fixturenames):
            item.add_marker(pytest.mark.slow)


@pytest.fixture
def policy():
    return Policy(methods(routed(1).schema)["stage2"], "stage2")


@pytest.fixture
def folder(policy, tmp_path):
    policy.save(tmp_path / "policy")
    return tmp_path / "policy"
