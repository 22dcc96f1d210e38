"""Content hashes, equal to those in `dvc.lock`. What has not been touched is not read again."""

import hashlib
import json
import os
from pathlib import Path
from typing import Any

from pipeline.system.outputs import write_whole
from pipeline.workspace.folders import STATE


def digest_of(value: Any) -> str:
    return _md5(json.dumps(value, sort_keys=True).encode()).hexdigest()


def path_digest(path: Path, root: Path) -> str:
    """Of a file or a folder. `root` is the workspace that remembers it."""
    files = _files_under(path) if path.is_dir() else [path]
    stats = [(str(file), file.stat()) for file in files]
    untouched = digest_of([(name, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for name, s in stats])
    memo = root / STATE / "digests" / digest_of(str(path))
    seen, _, digest = (memo.read_text() if memo.exists() else "").partition(" ")
    if seen != untouched:
        digest = _folder_digest(path, files) if path.is_dir() else file_digest(path)
        write_whole(memo, f"{untouched} {digest}")
    return digest


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, _md5).hexdigest()


def _files_under(folder: Path) -> list[Path]:
    walk = os.walk(folder, followlinks=True)
    return sorted((Path(parent, name) for parent, _, names in walk for name in names), key=str)


def _folder_digest(folder: Path, files: list[Path]) -> str:
    listing = [{"md5": file_digest(f), "relpath": f.relative_to(folder).as_posix()} for f in files]
    return digest_of(listing) + ".dir"


def _md5(data: bytes = b"") -> "hashlib._Hash":
    return hashlib.md5(data, usedforsecurity=False)
