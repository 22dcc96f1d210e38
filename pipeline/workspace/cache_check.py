"""DVC trusts its cache, and would restore a damaged file as if it were the finished one."""

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from pipeline.system.outputs import write_whole
from pipeline.workspace.digests import file_digest
from pipeline.workspace.dvc_config import cache_folder
from pipeline.workspace.folders import LAUNCHER, LOCK_FILE

DIGEST = re.compile(r"\b[0-9a-f]{32}(?:\.dir)?")
CHECKED = "afa-checked.json"  # by object, when it had last changed


def drop_damaged_objects(root: Path) -> None:
    """Check what has changed since last time. DVC reruns the stage of an object that is gone.

    Only what afa's stages can be restored from, as the cache may hold other projects' data.
    """
    cache = cache_folder(root)
    before = json.loads(_text(cache / CHECKED) or "{}")
    records = map(_text, [root / LOCK_FILE, *cache.glob("runs/??/*/*")])
    outputs = {digest for text in records if LAUNCHER in text for digest in DIGEST.findall(text)}
    intact = _keep_intact(cache, outputs, before)
    listings = (_text(_object(cache, digest)) for digest in intact if digest.endswith(".dir"))
    members = {digest for text in listings for digest in DIGEST.findall(text)}
    intact |= _keep_intact(cache, members - outputs, before)
    if intact != before:
        with suppress(PermissionError):
            write_whole(cache / CHECKED, json.dumps(intact))


def _keep_intact(cache: Path, digests: Iterable[str], before: dict[str, int]) -> dict[str, int]:
    intact = {}
    for digest in digests:
        file = _object(cache, digest)
        with suppress(FileNotFoundError, PermissionError):
            changed = file.stat().st_ctime_ns
            if changed == before.get(digest) or file_digest(file) == digest.removesuffix(".dir"):
                intact[digest] = changed
            else:
                print(f"{file} is damaged; what it held will be made again")
                file.unlink()
    return intact


def _object(cache: Path, digest: str) -> Path:
    return cache / "files" / "md5" / digest[:2] / digest[2:]


def _text(file: Path) -> str:
    """Empty for a file that is gone or another user's: workspaces may share the cache."""
    with suppress(FileNotFoundError, PermissionError):
        return file.read_text(encoding="utf-8", errors="replace")
    return ""
