"""Clients that stop sending or reading, against a real server on loopback."""

import re
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, suppress

import httpx
import pytest

from pipeline.serving import web
from pipeline.serving.service import Service
from tests.pipeline.serving.browsing import running_site

SECONDS = 0.5
POST = b"POST /next HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Length: 1000\r\n\r\n"
STALLS = {
    "silent": b"",
    "half the headers": POST[:30],
    "half a body": POST + b'{"known"',
    "never reading": b"GET /openapi.json HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n" * 600,
}


def stalled(address, sent):
    client = socket.socket()
    client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
    client.settimeout(20)
    client.connect(("127.0.0.1", int(address.rpartition(":")[2])))
    client.sendall(sent)
    return client


@pytest.fixture
def address(policy, monkeypatch):
    monkeypatch.setattr(web, "CLIENT_SECONDS", SECONDS)
    with running_site() as site:
        yield site.serve(policy)


@pytest.mark.parametrize("kind", STALLS)
def test_a_stalled_client_is_dropped_in_silence(address, capfd, caplog, kind):
    with stalled(address, STALLS[kind]) as client, pytest.raises(ConnectionError):
        for _ in range(200):  # nor does a trickle keep it alive
            time.sleep(0.1)
            client.sendall(b"G" if kind == "silent" else b"x")
    assert httpx.get(f"{address}/health", trust_env=False).status_code == 200
    assert not capfd.readouterr().err and not caplog.records


def test_neither_a_slow_answer_nor_a_busy_connection_is_cut_off(address, monkeypatch):
    advance = Service.advance
    monkeypatch.setattr(web, "CLIENT_SECONDS", 4 * SECONDS)
    monkeypatch.setattr(Service, "advance", lambda *given: time.sleep(3) or advance(*given))
    with httpx.Client(base_url=address, trust_env=False) as client:
        streams = [client.post("/next", json={}).raise_for_status().extensions["network_stream"]]
        for _ in range(6):
            time.sleep(SECONDS)
            streams.append(client.get("/health").extensions["network_stream"])
    assert len(set(streams)) == 1


def test_stalled_clients_do_not_hold_up_sigterm(released):
    folder = released / "policies/fixed_list"
    command = [sys.executable, "-m", "pipeline.cli", "serve", folder, "--port", "0"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes) as server, ExitStack() as stack:
        stack.callback(server.kill)
        address = re.search(r"http://127\.0\.0\.1:\d+", server.stdout.readline())[0]
        for sent in STALLS.values():
            stack.enter_context(stalled(address, sent))
        httpx.get(f"{address}/health", trust_env=False, timeout=30)
        time.sleep(1)
        server.send_signal(signal.SIGTERM)
        with suppress(subprocess.TimeoutExpired):
            server.wait(web.CLIENT_SECONDS / 2)
        assert server.returncode == -signal.SIGTERM
        assert not server.stderr.read()
