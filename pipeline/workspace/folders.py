"""Where a workspace, or a worker, keeps what is never versioned."""

from pathlib import Path

STATE = Path(".afa")  # locks, resume points and the like
DOWNLOADS = STATE / "downloads"
