"""What the commands pass on to Prefect and to flow runs. Nothing here imports Prefect."""

import os
import re
from pathlib import Path

from afa.core.errors import InputError
from pipeline.system.loopback import bypass_proxy
from pipeline.workspace.folders import STATE

PREFECT_HOME = STATE / "prefect"
DEFAULT_PORT = 4200
DEFAULT_POOL = "afa"
POOL = "AFA_POOL"
FOLDER = "AFA_FOLDER"
MLFLOW_ADDRESS = "AFA_MLFLOW_ADDRESS"
PLAIN_NAME = re.compile(r"(?!prefect)\w[\w-]{0,63}", re.IGNORECASE)  # Prefect reserves its own
PREFECT_DEFAULTS = {
    "PREFECT_WORKER_QUERY_SECONDS": "5",  # the most that a worker idles between two cells
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS": "false",
}


def set_up_prefect(root: Path) -> None:
    """For this process and its children. Call it before importing Prefect."""
    home = root / PREFECT_HOME
    home.mkdir(parents=True, exist_ok=True)
    os.environ.update(PREFECT_DEFAULTS | {"PREFECT_HOME": str(home)} | dict(os.environ))
    bypass_proxy()
    if data := os.environ.get("AFA_DATA"):  # stages run in other folders
        os.environ["AFA_DATA"] = str(Path(data).expanduser().absolute())


def worker_folder() -> Path:
    """In a flow run: the folder that `afa schedule` or `afa worker` was given."""
    return Path(os.environ[FOLDER])


def require_plain_name(option: str, name: str) -> None:
    if not PLAIN_NAME.fullmatch(name):
        raise InputError(
            f"{option} {name}: use up to 64 letters, digits, _ and -, not starting with 'prefect'"
        )
