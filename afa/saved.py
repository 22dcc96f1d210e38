"""Opening a saved policy."""

import os
from collections.abc import Collection
from pathlib import Path

from afa.policy import Policy, as_private_as
from afa.storage.policy_folder import read_policy


def load(path: str | os.PathLike[str], *, trusted: Collection[str] = ()) -> Policy:
    """Open a `policy/` folder on the CPU. Its checksums are verified, and nothing is unpickled.

    A policy with a user's own model or method may hold types that must be named as `trusted`.
    """
    names = [trusted] if isinstance(trusted, str) else trusted
    folder = Path(path).expanduser()
    return as_private_as(Policy(*read_policy(folder, names)), [folder])
