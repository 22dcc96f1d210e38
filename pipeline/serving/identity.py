"""Which policy gave an answer."""

import hashlib
from collections.abc import Collection
from importlib import metadata
from pathlib import Path

from pydantic import BaseModel, Field

from afa.policy import Policy
from afa.running.policy_folder import MANIFEST_FILE
from afa.saved import load

ID_LETTERS = 16


class Identity(BaseModel):
    id: str = Field(description=f"The start of the SHA-256 of the policy's `{MANIFEST_FILE}`")
    method: str = Field(description="The method that was saved, such as `refined`")
    afa: str = Field(description="The version of afa that runs it")


def load_identified(folder: Path, trusted: Collection[str] = ()) -> tuple[Policy, Identity]:
    """The manifest holds every other file's checksum, so its own stands for the whole policy."""
    while True:
        digest, policy = _digest(folder), load(folder, trusted=trusted)
        if digest == _digest(folder):  # or else a save has replaced the policy meanwhile
            return policy, Identity(id=digest, method=policy.name, afa=metadata.version("afa"))


def _digest(folder: Path) -> str:
    try:
        return hashlib.sha256((folder / MANIFEST_FILE).read_bytes()).hexdigest()[:ID_LETTERS]
    except OSError:
        return ""  # `load` says what is wrong
