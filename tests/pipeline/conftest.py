import os
import shutil

import pytest
from filelock import FileLock

from pipeline.system.terminal import switch_off_telemetry
from tests.pipeline.sandbox import SETTINGS, Sandbox, install_wheel, overrides, write_inputs

switch_off_telemetry()


@pytest.fixture(scope="session")
def finished(tmp_path_factory):
    """An undisturbed run, made once for all of pytest's workers. Tests must not change it."""
    shared = tmp_path_factory.getbasetemp()
    folder = (shared.parent if "PYTEST_XDIST_WORKER" in os.environ else shared) / "with spaces"
    sandbox, log = Sandbox(folder / "my study", folder / "site"), folder / "run.log"
    with FileLock(f"{folder}.lock"):
        if not log.exists():
            assert not folder.exists(), "another worker failed to make the shared workspace"
            install_wheel(sandbox.site)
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
