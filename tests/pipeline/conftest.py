import os
import shutil

import pytest
from filelock import FileLock

from pipeline.system.terminal import switch_off_telemetry
from tests.pipeline.sandbox import SETTINGS, Sandbox, install_wheel, overrides, write_inputs

switch_off_telemetry()


@pytest.fixture(scope="session")
def wheel(tmp_path_factory):
    """The folder that it is installed in, once for all of pytest's workers."""
    shared = tmp_path_factory.getbasetemp()
    folder = (shared.parent if "PYTEST_XDIST_WORKER" in os.environ else shared) / "with spaces"
    with FileLock(f"{folder}.lock"):
        if not folder.exists():
            install_wheel(folder / "site")
    return folder / "site"


@pytest.fixture(scope="session")
def finished(wheel):
    """An undisturbed run, made once for all of pytest's workers. Tests must not change it."""
    sandbox, log = Sandbox(wheel.with_name("my study"), wheel), wheel.with_name("run.log")
    with FileLock(f"{log}.lock"):
        if not log.exists():
            assert not sandbox.root.exists(), "another worker failed to make the shared workspace"
            options = write_inputs(sandbox.root)
            sandbox.run("afa", "init", ".", *options)
            log.write_text(sandbox.run("afa", "run", "-S", *overrides(SETTINGS)).output)
    return sandbox


@pytest.fixture
def copy(finished, tmp_path):
    return finished.copy(tmp_path / "a copy")


@pytest.fixture
def upgradable(copy, tmp_path):
    """With an installation of its own to edit."""
    copy.site = shutil.copytree(copy.site, tmp_path / "site")
    return copy
