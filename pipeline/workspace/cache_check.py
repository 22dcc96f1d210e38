"""DVC trusts its cache, and would restore a damaged file as if it were the finished one."""

from contextlib import suppress
from pathlib import Path

from configobj import ConfigObj

from pipeline.system.outputs import write_whole
from pipeline.workspace.digests import file_digest

OBJECTS = "files/md5/??/*"
DIGEST_LENGTH = 32


def drop_damaged_objects(root: Path) -> None:
    """Check what has changed since last time. DVC reruns the stage of an object that is gone."""
    cache = cache_folder(root)
    stamp = cache / "afa-checked"
    checked = newest = int(stamp.read_text() or 0) if stamp.exists() else 0
    for file in cache.glob(OBJECTS):
        digest = file.parent.name + file.name.removesuffix(".dir")
        with suppress(FileNotFoundError):  # another workspace may share the cache
            changed = file.stat().st_ctime_ns
            if len(digest) == DIGEST_LENGTH and changed > checked and file_digest(file) != digest:
                print(f"{file} is damaged; what it held will be made again")
                file.unlink()
            newest = max(newest, changed)
    if newest > checked:
        write_whole(stamp, str(newest))


def cache_folder(root: Path) -> Path:
    folder = "cache"
    for name in ("config", "config.local"):
        config = ConfigObj(str(root / ".dvc" / name), encoding="utf-8", interpolation=False)
        folder = config.get("cache", {}).get("dir", folder)
    return root / ".dvc" / folder
