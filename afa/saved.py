"""Opening a saved policy."""

import os
from pathlib import Path

import afa.registry  # noqa: F401  (defines every kind of part that a policy may hold)
from afa.running.case import Policy
from afa.running.policy_folder import read_policy


def load(path: str | os.PathLike[str]) -> Policy:
    """Open a `policy/` folder on the CPU. Its checksums are verified, and nothing is unpickled."""
    return Policy(*read_policy(Path(path).expanduser()))
