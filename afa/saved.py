"""Opening a saved policy."""

import os
from collections.abc import Collection
from pathlib import Path

from afa.policy import Policy, as_private_as
from afa.storage.policy_folder import policy_id, read_policy


def load(path: str | os.PathLike[str], *, trusted: Collection[str] = ()) -> Policy:
    """Open a `policy/` folder on the CPU. Its checksums are verified, and nothing is unpickled.

    A policy with a user's own model or method may hold types that must be named as `trusted`.
    """
    names = [trusted] if isinstance(trusted, str) else trusted
    folder = Path(path).expanduser()
    while True:
        identity, policy = policy_id(folder), Policy(*read_policy(folder, names))
        if identity == policy_id(folder):  # or else a save has replaced the policy meanwhile
            policy._id = identity
            return as_private_as(policy, [folder])
