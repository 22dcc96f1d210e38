"""A workspace: its settings, its files, and running DVC in it. These are its fixed places."""

from pathlib import Path

GRAPH_FILE = "dvc.yaml"
LOCK_FILE = "dvc.lock"
LAUNCHER = "stage.sh"
STATE = Path(".afa")  # locks, resume points and the like; never versioned
DEFAULTS_FILE = STATE / "defaults.yaml"
DOWNLOADS = STATE / "downloads"
