"""Writing so that nothing half-written ever has a finished file's name."""

import os
import shutil
from dataclasses import dataclass, field
from pathlib import Path


@dataclass
class Outputs:
    """A stage's outputs, held in `staging` until the stage has succeeded."""

    staging: Path
    destination: Path
    names: set[str] = field(default_factory=set)

    def path(self, name: str) -> Path:
        self.names.add(name)
        (self.staging / name).parent.mkdir(parents=True, exist_ok=True)
        return self.staging / name

    def publish(self) -> None:
        for name in sorted(self.names):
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
    finally:
        partial.unlink(missing_ok=True)


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
