"""Every download gives up on a server that says nothing, and stops at Ctrl-C."""

import hashlib
import os
import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import huggingface_hub.constants
import medmnist
import pytest
from torchvision.datasets import CIFAR10

from afa.reading.presets import download, image_libraries
from afa.reading.presets.download import fetch_weights


@pytest.fixture
def silent(monkeypatch):
    monkeypatch.delenv("AFA_DATA", raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield server


@pytest.fixture(params=["breastmnist", "cifar10", "imagenette", "weights"])
def start(request, silent, monkeypatch, tmp_path):
    url = f"http://127.0.0.1:{silent.getsockname()[1]}/file-00.pth"
    monkeypatch.setitem(medmnist.INFO["breastmnist"], "url", url)
    monkeypatch.setattr(CIFAR10, "url", url)
    monkeypatch.setattr(image_libraries, "IMAGENETTE", replace(image_libraries.IMAGENETTE, url=url))
    if request.param == "weights":
        return lambda: fetch_weights(url, tmp_path)
    return lambda: image_libraries.read_preset(request.param, tmp_path)


def test_a_download_times_out(start, monkeypatch, tmp_path):
    monkeypatch.setattr(download, "TIMEOUT_SECONDS", 0.05)
    with pytest.raises(download.DownloadError, match="timed out"):
        start()
    assert not any(path.is_file() for path in tmp_path.rglob("*"))


def test_ctrl_c_is_not_a_failed_download(start, silent, tmp_path):
    def interrupt_once_asked():
        with silent.accept()[0] as connection:
            connection.recv(4096)
            os.kill(os.getpid(), signal.SIGINT)
            connection.recv(1)

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=interrupt_once_asked, daemon=True).start()
    try:
        with pytest.raises(KeyboardInterrupt):
            start()
    finally:
        signal.signal(signal.SIGINT, before)
    assert not any(path.is_file() for path in tmp_path.rglob("*"))


def test_weights_are_checked_and_put_where_torch_looks(site, tmp_path, monkeypatch):
    import torch

    folder, address = site
    torch.save({"bias": torch.ones(1)}, folder / "net-00000000.pth")
    content = (folder / "net-00000000.pth").read_bytes()
    name = f"net-{hashlib.sha256(content).hexdigest()[:8]}.pth"
    (folder / name).write_bytes(content)
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))

    with pytest.raises(download.DownloadError, match="checksum"):
        fetch_weights(f"{address}/net-00000000.pth", tmp_path / "hub")
    fetch_weights(f"{address}/{name}", tmp_path / "hub")
    (folder / name).unlink()

    assert torch.hub.load_state_dict_from_url(f"{address}/{name}")["bias"] == 1
    assert [path.name for path in (tmp_path / "hub/checkpoints").iterdir()] == [name]


def test_a_download_names_afa_as_its_agent(silent, tmp_path):
    url = f"http://127.0.0.1:{silent.getsockname()[1]}/file"
    with ThreadPoolExecutor() as pool:
        arrived = pool.submit(download.download, url, tmp_path / "file")
        with silent.accept()[0] as connection:
            request = connection.recv(4096)
            connection.sendall(b"HTTP/1.0 200 OK\r\n\r\ncontent")
    assert b"User-Agent: afa" in request and arrived.result().read_text() == "content"


@pytest.fixture
def hub_cache(silent, monkeypatch, tmp_path):
    """The cache of a hub that says nothing."""
    address = f"http://127.0.0.1:{silent.getsockname()[1]}/{{repo_id}}/{{revision}}/{{filename}}"
    monkeypatch.setattr(huggingface_hub.constants, "HUGGINGFACE_CO_URL_TEMPLATE", address)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(download, "TIMEOUT_SECONDS", 0.05)
    return tmp_path


def test_a_silent_hub_is_given_up_on_and_was_asked_for_the_pinned_revision(hub_cache, silent):
    with pytest.raises(download.DownloadError, match=r"dinov2-small.*timed out"):
        download.model_folder("facebook/dinov2-small")
    with silent.accept()[0] as connection:
        assert download.REVISIONS["facebook/dinov2-small"] in connection.recv(4096).decode()


@pytest.mark.parametrize("name", ["facebook/dinov2-small", "own/model"])
def test_a_cached_model_is_used_without_the_hub(hub_cache, name):
    model = hub_cache / f"models--{name.replace('/', '--')}"
    folder = model / "snapshots" / download.REVISIONS.get(name, "a" * 40)
    folder.mkdir(parents=True)
    (folder / "model.safetensors").touch()
    (model / "refs").mkdir()
    (model / "refs/main").write_text("a" * 40)
    assert download.model_folder(name) == folder
