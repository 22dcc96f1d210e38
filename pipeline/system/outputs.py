"""Writing so that nothing half-written ever has a finished file's name."""

import os
import shutil
from dataclasses import dataclass, field
from pathlib import Path

from pipeline.system.disk import is_out_of_room, no_room_error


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

    def latest(self) -> Path:
        """The output that the stage asked for last, or else the folder that they go to."""
        return self.destination.joinpath(*self.names[-1:])

    def publish(self) -> None:
        for name in sorted(set(self.names)):
            target = self.destination / name
            target.parent.mkdir(parents=True, exist_ok=True)
            remove(target)
            (self.staging / name).replace(target)
        self.discard()

    def discard(self) -> None:
        remove(self.staging)
        self.names.clear()


def write_whole(path: Path, text: str) -> None:
    """Replace `path` in one step: a crash or a full disk leaves the old file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        partial.write_text(text, encoding="utf-8")
        partial.replace(path)
    except OSError as error:
        if is_out_of_room(error, path):
            raise no_room_error(path, str(error)) from error
        raise
    finally:
        partial.unlink(missing_ok=True)


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
