import json
import tempfile
from contextlib import nullcontext
from queue import Queue
from types import SimpleNamespace
from uuid import uuid4

import httpx
from prefect.client.orchestration import SyncPrefectClient

from flows.cluster import workers


def test_workers_on_one_host_divide_its_cores(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(workers, "cpu_count", lambda: 12)
    with workers.counted_as_worker():
        with workers.counted_as_worker(), workers.counted_as_worker():
            assert workers.share_of_cores() == 4
        assert workers.share_of_cores() == 12


def test_a_heartbeat_that_a_busy_server_refuses_is_followed_by_the_next(monkeypatch):
    """And not by the client's own retries of it, with their growing pauses."""
    beats = Queue()

    def busy(request):
        beats.put(json.loads(request.content)[workers.LABEL])
        return httpx.Response(503)

    settings = {"transport": httpx.MockTransport(busy), "trust_env": False}
    client = SyncPrefectClient("http://prefect.invalid/api", httpx_settings=settings)
    client._client.enable_csrf_support = False
    monkeypatch.setattr(workers, "get_client", lambda **_: nullcontext(client))
    monkeypatch.setattr(workers, "RESEND_SECONDS", 0.01)
    monkeypatch.setattr(workers, "HEARTBEAT_SECONDS", 600)
    with workers.heartbeats(SimpleNamespace(id=uuid4())):
        assert [beats.get(timeout=60) for _ in range(3)] == [0, 1, 2]
