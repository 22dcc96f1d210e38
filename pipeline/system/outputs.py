"""Writing files: whole or not at all, over nothing of the user's, and as private as the inputs."""

import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from filelock import FileLock, Timeout

from afa.core.errors import InputError
from afa.core.privacy import withheld, withhold
from pipeline.system.failures import is_out_of_room, no_room_error

SIGNATURE_BYTES = 400


@dataclass
class Outputs:
    """A stage's outputs, held in `staging` until the stage has succeeded."""

    staging: Path
    destination: Path
    names: list[str] = field(default_factory=list)

    def path(self, name: str) -> Path:
        self.names.append(name)
        (self.staging / name).parent.mkdir(parents=True, exist_ok=True)
        return self.staging / name

    @contextmanager
    def published(self) -> Iterator[None]:
        """What the block writes gets its name if the block succeeds. A full disk is named."""
        remove(self.staging)  # what a killed run left
        try:
            yield
            for name in sorted(set(self.names)):
                target = self.destination / name
                target.parent.mkdir(parents=True, exist_ok=True)
                remove(target)
                (self.staging / name).replace(target)
        except Exception as error:
            if is_out_of_room(error, self.destination):
                raise no_room_error(self._unwritten(error), str(error)) from error
            raise
        finally:
            remove(self.staging)

    def _unwritten(self, error: Exception) -> Path:
        """Libraries seldom name the file, and only as a draft. It is then the latest output."""
        named = isinstance(error, OSError) and (error.filename2 or error.filename)
        if isinstance(named, str | Path) and not Path(named).is_relative_to(self.staging):
            return Path(named)
        return self.destination.joinpath(*self.names[-1:])


def checked_output(
    path: Path,
    inputs: Iterable[Path | str | None],
    is_earlier: Callable[[Path], bool],
    flag: str = "--out",
) -> Path:
    """The file that `path` stands for, if a command may write it. Write to this, not to `path`.

    It is none of the `inputs`, and if it exists, `is_earlier` knows it for this kind of output.
    """
    target = _real(path)
    if target.is_dir() or not next(filter(os.path.lexists, target.parents)).is_dir():
        raise InputError(f"{flag} {path}: a folder has that name, or a file is in the way")
    for source in filter(os.path.exists, map(_real, filter(None, inputs))):
        if target.exists() and target.samefile(source):
            raise InputError(f"{flag} {path} is the input {source}; choose another name")
        # These two kinds of folder are read, copied and replaced as a whole.
        joins = target.suffix.lower() == ".parquet" or (source / "policy.json").exists()
        if target.parent == source and joins:
            raise InputError(f"{flag} {path} is inside the input {source}; choose another place")
    if os.path.lexists(target) and not (target.is_file() and is_earlier(target)):
        raise InputError(
            f"{flag} {path} exists, and this command did not write it; choose another name, or "
            "remove it"
        )
    return target


def _real(path: Path | str) -> Path:
    """Through links, and through a folder that is missing, as in nodir/../table.csv."""
    return Path(os.path.realpath(os.path.expanduser(path)))  # noqa: PTH111


def signed_by(writer: str) -> Callable[[Path], bool]:
    """Recognises a page or a JSON file that names its writer, in quotes, near its start."""

    def is_signed(path: Path) -> bool:
        with path.open("rb") as file:
            return f'"{writer}"'.encode() in file.read(SIGNATURE_BYTES)

    return is_signed


def keep_private(inputs: Iterable[Path | str | None]) -> int:
    """From now on, this process and its children write nothing more widely readable than `inputs`.

    Returns the permissions that they deny.
    """
    mask = withheld(inputs)
    os.umask(os.umask(0o077) | mask)  # it cannot be read without being set
    return mask


def write_whole(path: Path, content: str | bytes) -> None:
    """Replace `path` in one step: a kill, a power cut or a full disk leaves the old file."""
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("wb") as file:
                if path.exists():  # a file that was made private stays so
                    withhold(partial, ~path.stat().st_mode & 0o077)
                file.write(content.encode() if isinstance(content, str) else content)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


@contextmanager
def in_turn(path: Path, before_waiting: Callable[[], object]) -> Iterator[None]:
    """The system releases the lock however its holder ends."""
    lock = FileLock(path)
    try:
        held = lock.acquire(blocking=False)
    except Timeout:
        before_waiting()
        held = lock.acquire()
    with held:
        yield
