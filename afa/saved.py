"""Opening a saved policy."""

import os
from pathlib import Path

from afa.kinds import KINDS
from afa.policy import Policy
from afa.running.policy_folder import read_policy


def load(path: str | os.PathLike[str]) -> Policy:
    """Open a `policy/` folder on the CPU. Its checksums are verified, and nothing is unpickled."""
    return Policy(*read_policy(Path(path).expanduser(), KINDS))
