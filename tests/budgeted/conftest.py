import pytest

from afa.budgeted.learning import outlook


@pytest.fixture
def quick_forecasts(monkeypatch):
    monkeypatch.setattr(outlook, "FUTURES", 2)
