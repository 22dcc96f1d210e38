from types import SimpleNamespace
from uuid import uuid4

import pytest

from flows.cluster.workers import read_runs


@pytest.mark.parametrize("page_size", [7, 200, 1000])
def test_every_run_is_read_whatever_the_size_of_the_servers_pages(page_size):
    def read_flow_runs(flow_run_filter, offset, **_):
        return sorted(flow_run_filter.id.any_)[offset : offset + page_size]

    ids = [uuid4() for _ in range(450)]
    client = SimpleNamespace(read_flow_runs=read_flow_runs)
    assert read_runs(client, id={"any_": ids}) == sorted(ids)
