"""What is derived from a file is no more widely readable than that file, and points at no one."""

import glob
import os
import stat
from collections.abc import Iterable
from pathlib import Path

FEWEST_SHOWN = 5  # patients; the figures of fewer could give one of them away


def withheld(sources: Iterable[object]) -> int:
    """The permissions, as a umask, that the strictest of these files or folders denies.

    A source that is no path, such as a data frame, or that does not exist, denies nothing.
    """
    mask = 0
    for source in sources:
        if isinstance(source, str | os.PathLike):
            path = Path(os.path.expanduser(source))  # noqa: PTH111 (Path's refuses ~$x.xlsx)
            inside = glob.glob("**", root_dir=path, recursive=True)  # noqa: PTH207 (none hidden)
            for part in filter(os.path.exists, (path, *map(path.joinpath, inside))):
                mask |= _denied(part.stat())
    return mask


def _denied(status: os.stat_result) -> int:
    if status.st_mode & stat.S_IROTH:
        return 0
    # A new file belongs to this process's group, which need not be the one that may read.
    shared = status.st_mode & stat.S_IRGRP and status.st_gid == os.getegid()
    return stat.S_IRWXO if shared else stat.S_IRWXO | stat.S_IRWXG


def withhold(path: Path, mask: int) -> None:
    """Take the permissions in `mask` from a file or folder."""
    if (mode := path.stat().st_mode) & mask:
        path.chmod(mode & ~mask)
