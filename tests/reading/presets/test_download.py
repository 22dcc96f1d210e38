import hashlib
import io
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from afa.core.errors import InputError
from afa.reading.presets.download import DownloadError, fetch
from afa.reading.presets.preset import RemoteFile

CONTENT = b"a,b\n" + b"1,2\n" * 500


def zipped(name):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(name, CONTENT)
    return buffer.getvalue()


class Publisher(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests += 1
        body = zipped("inner/t.csv") if self.path.endswith(".zip") else CONTENT
        fault = self.server.fault
        self.send_response(404 if fault == "gone" else 200)
        if fault != "cut without a length":
            self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[:100] if fault else body)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.delenv("AFA_DATA", raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Publisher) as server:
        server.requests, server.fault = 0, None
        server.url = f"http://127.0.0.1:{server.server_port}/"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("fault", ["gone", "cut", "cut without a length"])
@pytest.mark.parametrize("path", ["t.csv", "all.zip"])
def test_a_failed_download_leaves_nothing_and_a_good_one_is_kept(server, tmp_path, path, fault):
    checksum = hashlib.sha256(CONTENT).hexdigest() if path == "t.csv" else None
    file = RemoteFile("t.csv", server.url + path, checksum)
    server.fault = fault
    with pytest.raises(DownloadError, match=r"save it as FOLDER/demo/t\.csv and set AFA_DATA"):
        fetch("demo", file, tmp_path)
    assert not list(tmp_path.iterdir())

    server.fault = None
    for _ in range(2):
        assert fetch("demo", file, tmp_path).read_bytes() == CONTENT
    assert server.requests == 2


@pytest.mark.parametrize(
    ("name", "content"),
    [("t.csv", CONTENT), ("t.csv.zip", zipped("t.csv"))],
    ids=["plain", "zipped"],
)
def test_afa_data_comes_first(server, tmp_path, monkeypatch, name, content):
    monkeypatch.setenv("AFA_DATA", str(tmp_path))
    (tmp_path / "demo").mkdir()
    (tmp_path / "demo" / name).write_bytes(content)
    found = fetch("demo", RemoteFile("t.csv", server.url), tmp_path / "cache")
    assert (found.read_bytes(), server.requests) == (CONTENT, 0)


def test_a_login_says_where_to_put_the_file_and_is_not_worth_retrying(
    server, tmp_path, monkeypatch
):
    monkeypatch.setenv("AFA_DATA", str(tmp_path))
    with pytest.raises(InputError) as raised:
        fetch("demo", RemoteFile("t.csv", server.url, needs_login=True), tmp_path)
    assert str(tmp_path / "demo" / "t.csv") in str(raised.value)
    assert not isinstance(raised.value, DownloadError)
    assert server.requests == 0
