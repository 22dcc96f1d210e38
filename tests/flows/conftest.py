import http.server
import shutil
import signal
import threading
from dataclasses import dataclass

import pytest

from tests.flows.cluster import Server, Service, free_ports
from tests.pipeline.conftest import finished  # noqa: F401
from tests.pipeline.sandbox import Sandbox
from tests.pipeline.test_faults import Unreliable


@dataclass
class Study:
    home: Sandbox
    scheduler: Service
    server: Server
    mlflow_address: str
    downloads: http.server.HTTPServer

    def service(self, *words, log, **variables):
        return start(self.home, words, log, PREFECT_API_URL=self.server.api, **variables)


def start(home, words, log, **variables):
    folder = home.root.parent
    ours = {"AFA_DATA": "", "DVC_SITE_CACHE_DIR": str(folder / "dvc"), "TMPDIR": str(folder)}
    return Service(words, folder / log, home.site, **ours, **variables)


@pytest.fixture(scope="session")
def study(finished, tmp_path_factory):  # noqa: F811
    """`afa schedule`, from the wheel, for a copy of the workspace that `afa run` has trained."""
    folder = tmp_path_factory.mktemp("flows")
    home = finished.copy(folder / "my study")
    home.site = shutil.copytree(home.site, folder / "site")
    for file in home.root.glob("mlflow.db*"):  # so that what is logged there comes from flows
        file.unlink()
    for name in ("flows.py", "flask.py"):
        (home.root / name).write_text("raise SystemExit('a file of the workspace was imported')")
    port = free_ports()
    with http.server.HTTPServer(("127.0.0.1", 0), Unreliable) as downloads:
        downloads.mended = False
        threading.Thread(target=downloads.serve_forever, daemon=True).start()
        with (home.site / "afa/reading/presets/preset.py").open("a") as source:
            source.write(f"UCI = 'http://127.0.0.1:{downloads.server_port}/'\n")
        scheduler = start(
            home, ["schedule", home.root, "--port", port, "--no-worker"], "schedule.log"
        )
        try:
            scheduler.ready()
            server = Server(port, "my-study")
            yield Study(home, scheduler, server, f"http://127.0.0.1:{port + 1}", downloads)
        finally:
            scheduler.stop(signal.SIGKILL)  # fails unless both of its servers end by themselves
            downloads.shutdown()
