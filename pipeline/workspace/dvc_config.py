"""A folder's DVC settings as DVC itself sees them: the system's, the user's and its own."""

import subprocess
import sys
from pathlib import Path

from afa.core.errors import InputError


def dvc_settings(root: Path) -> dict[str, str]:
    """By dotted name, such as `core.remote`. Paths are absolute."""
    (root / ".dvc").mkdir(exist_ok=True)  # else DVC would answer for a folder above
    command = [sys.executable, "-P", "-m", "dvc", "config", "--list"]
    asked = subprocess.run(command, cwd=root, capture_output=True, text=True)
    if asked.returncode:
        raise InputError(f"{root}: DVC cannot read its settings: {asked.stderr.strip()}")
    # A later line is from a nearer file, and wins.
    return dict(line.split("=", 1) for line in asked.stdout.splitlines() if "=" in line)


def cache_folder(root: Path) -> Path:
    return root / dvc_settings(root).get("cache.dir", ".dvc/cache")
