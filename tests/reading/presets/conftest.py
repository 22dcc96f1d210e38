import functools
import http.server
import threading

import pytest


@pytest.fixture
def site(tmp_path, monkeypatch):
    """A folder, and the address that serves it."""
    folder = tmp_path / "site"
    folder.mkdir()
    monkeypatch.setenv("AFA_DATA", str(tmp_path / "given"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield folder, f"http://127.0.0.1:{server.server_port}"
        server.shutdown()
