"""What a form's entries turn into, and the commands' own checks. No server is needed."""

import json
import socket
import tempfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from afa.core.errors import InputError
from flows.budgeted import budgeted
from flows.cluster.remote import default_remote, fetch, open_repo
from flows.cluster.sweep_inputs import send_data, send_params
from flows.runner import cores
from flows.runner.run_params import chosen_params
from flows.runner.variants import Axis, variants
from flows.sweep import sweep
from flows.train import train
from pipeline.system.failures import Exit, TemporaryError
from pipeline.workspace.params import load_params
from pipeline.workspace.workspace import Workspace
from tests.flows.cluster import PATIENCE, Service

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


@pytest.mark.parametrize(
    ("flow", "form"),
    [
        (train, {"datasets": ["digits"], "seeds": [1], "overrides": ["device=cpu"]}),
        (sweep, {"datasets": ["digits"], "seeds": [1], "overrides": ["device=cpu"]}),
        (sweep, {"vary": [{"key": "device", "values": "cpu, auto"}]}),
        (budgeted, {"experiments": ["coins"], "overrides": ["budgeted.flips=3"]}),
    ],
)
def test_forms_that_users_have_saved_in_schedules_stay_valid(flow, form):
    assert not flow.parameters.required and form.keys() <= flow.parameters.properties.keys()
    accepted = flow.serialize_parameters(flow.validate_parameters(form))
    assert {name: value for name, value in accepted.items() if value} == form


def test_a_preset_can_be_chosen_and_overridden_in_one_request(home):
    overrides = ["datasets.ckd.budget=5", "stage2.tables.epochs=9"]
    document = chosen_params(home, overrides, ["ckd", "ward"], [4])
    assert list(document["datasets"]) == ["ckd", "ward"]
    assert document["datasets"]["ckd"] == {"preset": "ckd", "budget": 5}
    assert document["seeds"] == [4]
    assert [document[stage]["tables"]["epochs"] for stage in ("stage1", "stage2")] == [3, 9]


@pytest.mark.parametrize(
    ("datasets", "seeds", "vary", "message"),
    [
        (["wart"], [], [], "no data set 'wart'; choose from ward, digits"),
        ([], [1, 1], [], "a seed is listed twice"),
        ([], [], [("stage2.tables.epoch", "1, 2")], "did you mean epochs"),
        ([], [], [("stage2.tables.epochs", "1, many")], "stage2.tables.epochs.*'many'"),
        ([], [], [("stage2.tables.epochs", " ")], "some values"),
        ([], [], [("stage2.tables.epochs", "1, [2")], "not valid YAML"),
        ([], [], [("device", "cpu"), ("device ", "auto")], "device is listed twice"),
        ([], list(range(501)), [], "1002 cells or more; the limit is 1000"),
    ],
)
def test_a_bad_sweep_is_refused_before_it_starts(home, datasets, seeds, vary, message):
    with pytest.raises(InputError, match=message):
        variants(home, datasets, seeds, [Axis(key=k, values=v) for k, v in vary], [])


@settings(max_examples=15, derandomize=True, deadline=None)
@given(
    st.lists(st.integers(1, 99), min_size=1, max_size=3),
    st.lists(st.sampled_from(["1e-3", "0.02", "3e-05"]), min_size=1, max_size=2),
    st.sampled_from(["{}", "[{}]"]),
)
def test_a_sweep_holds_each_combination_once(home, epochs, rates, typed):
    vary = [
        Axis(key="stage2.tables.epochs", values=typed.format(", ".join(map(str, epochs)))),
        Axis(key="stage2.tables.learning_rate", values=",".join(rates)),
    ]
    tried = [d["stage2"]["tables"] for d in variants(home, [], [], vary, []).values()]
    assert sorted((t["epochs"], t["learning_rate"]) for t in tried) == sorted(
        {(count, float(rate)) for count in epochs for rate in rates}
    )


def test_lists_can_be_the_values(home):
    found = variants(home, [], [], [Axis(key="rivals.methods", values="[], [exact_tree]")], [])
    assert [document["rivals"]["methods"] for document in found.values()] == [[], ["exact_tree"]]


def test_a_worker_gets_files_and_folders_from_the_remote_alone(tmp_path, monkeypatch):
    monkeypatch.setenv("DVC_SITE_CACHE_DIR", str(tmp_path / "state"))
    home, worker = tmp_path / "home", tmp_path / "worker"
    files = {"scans/ill/1.png": "a", "scans/well/2.png": "b", "prices é.csv": "c"}
    for name, text in files.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(text)
    for root in (home, worker):
        (root / ".dvc").mkdir(parents=True)
    (home / ".dvc/config").write_text("[core]\nremote = Ours\n['remote \"Ours\"']\nurl = ../../r\n")
    remote = default_remote(home, otherwise="unused")
    assert default_remote(worker, otherwise=remote["url"]) == {"url": str(tmp_path / "r")}

    scans = {"data": "scans", "prices": str(home / "prices é.csv")}
    document = {"datasets": {"scans": scans, "gone": {"data": "gone.csv"}}}
    with open_repo(home, remote) as repo:
        send_data(repo, [document])
        needed = json.loads(json.dumps(send_params(repo, document)))
    elsewhere = {"url": str(tmp_path / "another")}
    with open_repo(worker, elsewhere) as repo, pytest.raises(TemporaryError, match="same remote"):
        fetch(repo, needed)
    with open_repo(worker, remote) as repo:
        fetch(repo, needed)

    datasets = load_params(worker / "params.yaml").datasets
    assert (worker / datasets["scans"].data / "well/2.png").read_text() == "b"
    assert (worker / datasets["scans"].prices).read_text() == "c"
    assert datasets["gone"].data == str(home / "gone.csv")


def test_workers_on_one_host_divide_its_cores(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(cores, "cpu_count", lambda: 12)
    with cores.seat():
        with cores.seat(), cores.seat():
            assert cores.share_of_cores() == 4
        assert cores.share_of_cores() == 12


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
