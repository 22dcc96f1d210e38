"""A tiny workspace, driven through real processes from an installed wheel."""

import json
import os
import re
import resource
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import psutil

from pipeline.system.processes import is_alive
from pipeline.workspace.params import parse_yaml
from tests.toy import TINY

CHECKOUT = Path(__file__).parents[2]
CELL = "data/ward_7/seed-0"
STAGES = list(parse_yaml((CHECKOUT / "dvc.yaml").read_bytes(), "dvc.yaml")["stages"])
SETTINGS = TINY | {
    "evaluate": {"draws": 100},
    "rivals": {"methods": ["exact_tree"]},
    "budgeted": {"experiments": ["coins"], "coins": 3, "flips": 4, "coin_trials": 4},
}


def overrides(settings, prefix=""):
    for key, value in settings.items():
        if isinstance(value, dict):
            yield from overrides(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}={json.dumps(value)}"


def write_inputs(folder):
    """Returns the options of `afa init` for them."""
    random = np.random.default_rng(0)
    values = random.normal(size=(200, 4)).round(2)
    ill = values[:, 0] + values[:, 1] + 0.5 * random.normal(size=200) > 0
    rows = [
        f"{','.join(map(str, row))},{'yes' if y else 'no'}"
        for row, y in zip(values, ill, strict=True)
    ]
    files = {
        "--data": ("ward 7.csv", ["a,b,c,d,ill", *rows]),
        "--prices": ("prices.csv", ["column,price", "a,1", "b,2", "c,3", "d,4"]),
        "--penalties": ("penalties.csv", ["true,decided,penalty", "yes,no,50", "no,yes,30"]),
    }
    folder.mkdir(parents=True, exist_ok=True)
    options = ["--label", "ill"]
    for option, (name, lines) in files.items():
        (folder / name).write_text("\n".join(lines) + "\n")
        options += [option, str(folder / name)]
    return options


def install(source, site):
    """Builds a wheel, and installs it."""
    offline = ["--quiet", "--no-deps", "--no-index", "--no-build-isolation"]
    pip = [sys.executable, "-m", "pip", "--disable-pip-version-check", "install", *offline]
    subprocess.run([*pip, "--target", site, source], check=True)


def install_wheel(site):
    """Beside this environment's libraries, and ahead of the checkout on the path."""
    source = site.with_name("source")
    for name in ("afa", "pipeline", "flows"):
        ignored = shutil.ignore_patterns("__pycache__")
        shutil.copytree(CHECKOUT / name, source / name, symlinks=True, ignore=ignored)
    for name in ("pyproject.toml", "afa_mlflow.py", "README.md"):
        shutil.copy(CHECKOUT / name, source)
    install(source, site)
    shutil.rmtree(source)
    shutil.copy(Path(__file__).with_name("fault_hook.py"), site / "sitecustomize.py")
    # For a test's own server. An edit after the first run would make its stages run again.
    with (site / "afa/reading/presets/preset.py").open("a") as preset:
        preset.write("import os\nUCI = os.environ.get('UCI_ADDRESS', UCI)\n")


@dataclass
class Result:
    code: int
    output: str

    @property
    def ran(self):
        """The stages whose commands were run, but for `prepare`, which always is."""
        return [s for s in re.findall(r"Running stage '(\w+)", self.output) if s != "prepare"]


@dataclass
class Sandbox:
    root: Path
    site: Path

    def copy(self, root):
        shutil.copytree(self.root, root, symlinks=True)
        return Sandbox(root, self.site)

    def start(self, *command, preexec_fn=None, **variables):
        """In a session of its own, and with no environment activated."""
        kept = {k: v for k, v in os.environ.items() if not k.startswith(("AFA_", "MLFLOW_"))}
        path = [p for p in os.get_exec_path() if not Path(p, "afa").exists()]
        ours = {
            "PATH": os.pathsep.join(path),
            "PYTHONPATH": str(self.site),
            "OMP_NUM_THREADS": "1",
            "DVC_SITE_CACHE_DIR": str(self.site.with_name("dvc state")),
        }
        program = {"afa": [self.site / "bin/afa"], "dvc": ["-m", "dvc"]}.get(command[0])
        return subprocess.Popen(
            [sys.executable, *program, *command[1:]] if program else command,
            cwd=self.root,
            env=kept | ours | variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
            preexec_fn=preexec_fn,
        )

    def attempt(self, *command, **options):
        return finish(self.start(*command, **options))

    def run(self, *command, **options):
        result = self.attempt(*command, **options)
        assert result.code == 0, result.output
        return result

    def hashes(self):
        stages = parse_yaml((self.root / "dvc.lock").read_bytes(), "dvc.lock")["stages"]
        return {out["path"]: out["md5"] for stage in stages.values() for out in stage["outs"]}

    def mlflow(self):
        from mlflow import MlflowClient

        uri = f"sqlite:///{self.root / 'mlflow.db'}"
        return MlflowClient(uri, uri)

    def runs(self, experiment="ward_7"):
        client = self.mlflow()
        return client.search_runs([client.get_experiment_by_name(experiment).experiment_id])


def file_size_limit(size):
    """A `preexec_fn` that stands in for a full disk: no file can grow beyond `size` bytes."""
    return lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


def finish(process):
    """Waits for it, and checks that it left no process behind."""
    output, _ = process.communicate(timeout=500)
    deadline = time.monotonic() + 30
    while (left := _session(process.pid)) and time.monotonic() < deadline:
        time.sleep(0.1)
    assert not left, output
    return Result(process.returncode, output)


def _session(leader):
    members = []
    for process in psutil.process_iter():
        try:
            if os.getsid(process.pid) == leader and is_alive(process):
                members.append(process)
        except OSError:
            continue
    return members
