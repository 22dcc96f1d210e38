import http.server
import signal
import threading
from dataclasses import dataclass

import pytest

from pipeline.workspace.workspace import Workspace
from tests.flows.services import Server, Service, free_ports
from tests.pipeline.conftest import finished, wheel  # noqa: F401
from tests.pipeline.sandbox import Sandbox
from tests.pipeline.test_faults import Unreliable

PARAMS = """\
datasets:
  ward: {data: tables/ward.csv, label: ill}
  digits: {preset: digits}
stage1: &shared {tables: {epochs: 3}}
stage2: *shared
"""


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    root = tmp_path_factory.mktemp("home")
    (root / "params.yaml").write_text(PARAMS)
    yield Workspace(root)
    assert (root / "params.yaml").read_text() == PARAMS


class Proxy(http.server.BaseHTTPRequestHandler):
    """A hospital's proxy, which cannot reach this machine's loopback. It forwards nothing."""

    def refuse(self):
        self.server.asked.append(self.requestline)
        self.send_error(502)

    do_CONNECT = do_GET = do_HEAD = do_POST = do_PATCH = do_PUT = refuse

    def log_message(self, *_):
        pass


@pytest.fixture(scope="session")
def proxy():
    """The variables that send every request to it."""
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as server:
        server.asked = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        yield {"HTTP_PROXY": address, "HTTPS_PROXY": address, "NO_PROXY": ".hospital.invalid"}
        server.shutdown()
    assert not [request for request in server.asked if "127.0.0.1" in request]


@dataclass
class Study:
    home: Sandbox
    scheduler: Service
    server: Server
    mlflow_address: str
    downloads: http.server.HTTPServer
    proxy: dict[str, str]

    def service(self, *words, log, **variables):
        variables |= self.proxy
        return start(self.home, words, log, PREFECT_API_URL=self.server.api, **variables)


def start(home, words, log, **variables):
    folder = home.root.parent
    ours = {"AFA_DATA": "", "DVC_SITE_CACHE_DIR": str(folder / "dvc"), "TMPDIR": str(folder)}
    ours["PREFECT_WORKER_QUERY_SECONDS"] = "1"  # spares the tests the wait
    return Service(words, folder / log, home.site, **ours, **variables)


@pytest.fixture(scope="package")  # even when idle, its server takes a tenth of a core
def study(finished, proxy, tmp_path_factory):  # noqa: F811
    """`afa schedule`, from the wheel, for a copy of the workspace that `afa run` has trained."""
    folder = tmp_path_factory.mktemp("flows")
    home = finished.copy(folder / "my study")
    for file in home.root.glob("mlflow.db*"):  # so that what is logged there comes from flows
        file.unlink()
    for name in ("flows.py", "flask.py"):
        (home.root / name).write_text("raise SystemExit('a file of the workspace was imported')")
    port = free_ports()
    with http.server.HTTPServer(("127.0.0.1", 0), Unreliable) as downloads:
        downloads.mended = False
        threading.Thread(target=downloads.serve_forever, daemon=True).start()
        words = ["schedule", home.root, "--port", port, "--no-worker"]
        address = f"http://127.0.0.1:{downloads.server_port}/"
        scheduler = start(home, words, "schedule.log", UCI_ADDRESS=address, **proxy)
        try:
            scheduler.ready()
            server = Server(port, "my-study")
            yield Study(home, scheduler, server, f"http://127.0.0.1:{port + 1}", downloads, proxy)
        finally:
            scheduler.stop(signal.SIGKILL)  # fails unless both of its servers end by themselves
            downloads.shutdown()
