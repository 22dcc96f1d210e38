"""The fixed places in a workspace, or in a worker's folder."""

from pathlib import Path

GRAPH_FILE = "dvc.yaml"
LOCK_FILE = "dvc.lock"
LAUNCHER = "stage.sh"
STATE = Path(".afa")  # locks, resume points and the like; never versioned
DOWNLOADS = STATE / "downloads"
