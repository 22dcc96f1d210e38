"""A file that a preset or a pretrained network needs."""

from dataclasses import dataclass


@dataclass(frozen=True)
class RemoteFile:
    """`url` is the file itself, a zip archive that holds it, or the page to log in at."""

    name: str
    url: str
    sha256: str | None = None
    needs_login: bool = False
    other_names: tuple[str, ...] = ()  # of copies that are accepted in its place
