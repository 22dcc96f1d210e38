"""The checks of `afa schedule` and `afa worker`. No server is needed."""

import socket

import pytest

from pipeline.system.failures import Exit
from tests.flows.services import PATIENCE, Service, free_ports
from tests.pipeline.sandbox import file_size_limit


@pytest.mark.slow
def test_the_commands_refuse_with_one_message(home, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        for words, message in [
            (["schedule", tmp_path], "make a workspace with `afa init`"),
            (["schedule", home.root, "--port", port], "choose another with --port"),
            (["schedule", home.root, "--name", "a/b"], "--name a/b"),
            (["worker", tmp_path, "--cores", 0], "--cores 0"),
        ]:
            command = Service(words, tmp_path / "log")
            assert command.process.wait(PATIENCE) == Exit.BAD_INPUT
            assert message in command.log.read_text()

    with socket.socket() as closed:  # ours, and not listening
        closed.bind(("127.0.0.1", 0))
        address = f"http://127.0.0.1:{closed.getsockname()[1]}/api"
        worker = Service(["worker", tmp_path], tmp_path / "log", PREFECT_API_URL=address)
        assert worker.process.wait(PATIENCE) == Exit.TEMPORARY
    assert address in worker.log.read_text() and "Traceback" not in worker.log.read_text()


def test_schedule_names_the_folder_that_has_no_room(home, tmp_path):
    words = ["schedule", home.root, "--port", free_ports()]
    command = Service(words, tmp_path / "log", preexec_fn=file_size_limit(40_000))
    assert command.process.wait(PATIENCE) == Exit.DISK
    assert command.log.read_text() == f"afa: {home.root / '.afa/prefect'}: File too large\n"
