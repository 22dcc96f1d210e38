"""What passes through a sweep's remote, and which remotes are refused before any cell is queued."""

import pytest

from afa.core.errors import InputError
from flows.cluster.remote import add_data, add_params, default_remote, fetch, outbox
from flows.runner.run_workspace import configure_dvc
from flows.runner.stages import Dvc
from pipeline.system.failures import TemporaryError
from pipeline.workspace.params import load_params


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("DVC_SITE_CACHE_DIR", str(tmp_path / "state"))
    monkeypatch.setenv("DVC_GLOBAL_CONFIG_DIR", str(tmp_path / "global"))
    (tmp_path / "home/.dvc").mkdir(parents=True)
    return tmp_path / "home"


def configure(folder, **remotes):
    """`Ours` is the default."""
    sections = [f"['remote \"{name}\"']\n{text}" for name, text in remotes.items()]
    (folder / ".dvc/config").write_text("\n".join(["[core]\nremote = Ours", *sections]))


@pytest.mark.slow
def test_a_worker_gets_files_and_linked_folders_from_the_remote_alone(folder, tmp_path):
    files = {"scans/ill/1.png": "a", "archive/2.png": "b", "prices é.csv": "c", "loop/3.png": "d"}
    for name, text in (files | {"scans/.dvcignore": "ill", "scans/ill.dvc": ""}).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    (folder / "scans/well").symlink_to("../archive")
    (folder / "loop/again").symlink_to(".")
    configure(folder, Ours="url = remote://Base/sweeps", Base="url = ../../storage")
    remote = default_remote(folder, otherwise="unused")
    assert remote["url"] == str(tmp_path / "storage/sweeps")

    scans = {"data": "scans", "prices": str(folder / "prices é.csv")}
    document = {"datasets": {"scans": scans, "gone": {"data": "gone.csv"}, "o": {"data": "loop"}}}
    with outbox(folder, remote) as dvc:
        add_data(dvc, folder, [document])
        (needed,) = add_params(dvc, [document])

    (worker := folder / "worker-1").mkdir()  # inside the workspace, whose settings are not its own
    root = worker / ".afa/runs/cell"
    elsewhere = default_remote(worker, otherwise=str(tmp_path / "another"))
    configure_dvc(root, worker, elsewhere)
    with pytest.raises(TemporaryError, match="same remote"):
        fetch(Dvc(root, elsewhere["url"]), needed)
    configure_dvc(root, worker, remote)
    fetch(Dvc(root, remote["url"]), needed)

    datasets = load_params(root / "params.yaml").datasets
    images = root / datasets["scans"].data
    received = {str(f.relative_to(images)): f.read_text() for f in images.rglob("*.png")}
    assert received == {"ill/1.png": "a", "well/2.png": "b"}
    assert (root / datasets["scans"].prices).read_text() == "c"
    assert datasets["gone"].data == str(folder / "gone.csv")
    assert datasets["o"].data == str(folder / "loop")


@pytest.mark.parametrize(
    ("ours", "message"),
    [
        ("url = https://storage.invalid/afa", "through HTTP"),
        ("url = remote://web/afa", "http://storage.invalid/afa, .* through HTTP"),
        ("url = s3://bucket.invalid\nversion_aware = true", "cloud versioning"),
        ("url = remote://gone/afa", "a remote gone, but there is none"),
        ("url = remote://ours/afa", "defined by itself"),
    ],
)
def test_a_remote_that_cannot_carry_stages_is_refused(folder, ours, message):
    configure(folder, Ours=ours, web="url = http://storage.invalid")
    with pytest.raises(InputError, match=message):
        default_remote(folder, otherwise="unused")


def test_hdfs_gets_settings_that_dvc_accepts(folder):
    configure(folder, Ours="url = hdfs://storage.invalid/afa\nuser = ward")
    root = folder / ".afa/runs/cell"
    configure_dvc(root, folder, default_remote(folder, otherwise="unused"))
    Dvc(root).run("status")  # checks the config, and does not touch the remote


def test_a_remote_that_takes_no_files_fails_when_the_inputs_are_sent(folder, tmp_path):
    (tmp_path / "a file").touch()
    remote = {"url": str(tmp_path / "a file/storage")}
    with pytest.raises(TemporaryError, match=r"remote .*a file"), outbox(folder, remote) as dvc:
        add_params(dvc, [{"datasets": {}}])
