import pytest

from flows.budgeted import budgeted
from flows.monitor import monitor
from flows.sweep import sweep
from flows.train import train


@pytest.mark.parametrize(
    ("flow", "form"),
    [
        (train, {"datasets": ["digits"], "seeds": [1], "overrides": ["device=cpu"]}),
        (sweep, {"datasets": ["digits"], "seeds": [1], "overrides": ["device=cpu"]}),
        (sweep, {"vary": [{"key": "device", "values": "cpu, auto"}]}),
        (budgeted, {"experiments": ["coins"], "overrides": ["budgeted.flips=3"]}),
        (monitor, {"folder": "months", "since": "w3", "periods_per_year": 52, "by": ["sex"]}),
    ],
)
def test_forms_that_users_have_saved_in_schedules_stay_valid(flow, form):
    assert not flow.parameters.required and form.keys() <= flow.parameters.properties.keys()
    accepted = flow.serialize_parameters(flow.validate_parameters(form))
    assert {name: value for name, value in accepted.items() if value} == form
