"""The files of a saved policy. Every released format stays readable."""

import hashlib
import os
import tempfile
import time
from collections.abc import Collection
from pathlib import Path

from pydantic import BaseModel, ValidationError
from safetensors import SafetensorError

from afa.core.errors import InputError, needs_full_install, refuse_newer
from afa.core.privacy import withhold
from afa.core.saved_method import SavedMethod
from afa.core.schema import Schema
from afa.storage.migrations import FORMAT
from afa.storage.parts import ARRAYS_FILE, STRUCTURE_FILE, decode_part, encode_part

MANIFEST_FILE = "policy.json"
SCHEMA_FILE = "schema.json"
CONTENT_FILES = (SCHEMA_FILE, STRUCTURE_FILE, ARRAYS_FILE)
# A save replaces the files one after another. A reader that meets it halfway reads them again.
SAVE_SECONDS, RETRY_SECONDS = 1.0, 0.02
ID_LETTERS = 16


class Manifest(BaseModel):
    format: int
    method: str
    sha256: dict[str, str]
    recalibrated_from: str | None = None  # for a reader; the method holds it too


def checked_policy_folder(folder: Path) -> Path:
    """The folder that `folder` stands for, if it is new, empty or an earlier policy."""
    real = Path(os.path.realpath(folder))
    is_policy = all((real / file).is_file() for file in (MANIFEST_FILE, STRUCTURE_FILE))
    if real.is_file() or (real.is_dir() and not is_policy and any(real.iterdir())):
        raise InputError(f"{folder} holds files that are not a policy; choose another folder")
    return real


def write_policy(method: SavedMethod, name: str, folder: Path, withheld: int = 0) -> None:
    """A policy that is already there is replaced only once the new one is wholly on disk.

    Its files lack the permissions in `withheld`.
    """
    from filelock import FileLock

    try:
        folder = checked_policy_folder(folder)
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".saving-", dir=folder.parent) as temporary:
            draft = Path(temporary) / "policy"
            draft.mkdir()
            for file, content in _contents(method, name).items():
                (draft / file).write_bytes(content)
            for path in (draft, *draft.iterdir()):
                withhold(path, withheld)
            if not folder.exists():
                draft.rename(folder)
                return
            with FileLock(folder.with_name(f".{folder.name}.lock")):  # two saves must not mix
                for file in (*CONTENT_FILES, MANIFEST_FILE):
                    (draft / file).replace(folder / file)
    except OSError as error:
        raise InputError(f"cannot save the policy to {folder}: {error}") from error


def _contents(method: SavedMethod, name: str) -> dict[str, bytes]:
    """By file."""
    stored = method.schema.to_json().encode(), *encode_part(method)
    contents = dict(zip(CONTENT_FILES, stored, strict=True))
    checksums = {file: _checksum(content) for file, content in contents.items()}
    origin = method.recalibrated_from
    manifest = Manifest(format=FORMAT, method=name, sha256=checksums, recalibrated_from=origin)
    text = manifest.model_dump_json(indent=1, exclude_none=True)
    return contents | {MANIFEST_FILE: text.encode()}


def id_once_saved(method: SavedMethod, name: str) -> str:
    return _checksum(_contents(method, name)[MANIFEST_FILE])[:ID_LETTERS]


def read_policy(folder: Path, trusted: Collection[str] = ()) -> tuple[SavedMethod, str]:
    """The method and its name. During a save that is the old policy or the new one, never a mix."""
    try:
        manifest, contents = _read_whole(folder)
    except OSError as error:
        raise InputError(f"cannot read the policy in {folder}: {error}") from error
    with needs_full_install(f"The policy in {folder}"):
        try:
            schema = Schema.from_json(contents[SCHEMA_FILE].decode())
            structure, arrays = contents[STRUCTURE_FILE], contents[ARRAYS_FILE]
            method = decode_part(structure, arrays, schema, trusted, manifest.format)
            if not isinstance(method, SavedMethod):
                raise TypeError(f"it holds a {method.kind}")
        except InputError:
            raise
        except (KeyError, TypeError, ValueError, SafetensorError) as error:
            raise InputError(
                f"the policy in {folder} needs something that this version of afa lacks "
                f"({error}); upgrade afa"
            ) from error
    return method, manifest.method


def policy_id(folder: Path) -> str:
    """The manifest holds every other file's checksum, so its own stands for the whole policy."""
    try:
        return _checksum((folder / MANIFEST_FILE).read_bytes())[:ID_LETTERS]
    except OSError:
        return ""  # `read_policy` says what is wrong


def _read_whole(folder: Path) -> tuple[Manifest, dict[str, bytes]]:
    """The bytes that are checked are the bytes that are used."""
    deadline = time.monotonic() + SAVE_SECONDS
    while True:
        late = time.monotonic() > deadline
        manifest = read_manifest(folder)
        contents = {f: (folder / f).read_bytes() for f in CONTENT_FILES if (folder / f).is_file()}
        problems = [
            f"{file} does not match its checksum" if file in contents else f"{file} is missing"
            for file in CONTENT_FILES
            if file not in contents or _checksum(contents[file]) != manifest.sha256.get(file)
        ]
        if not problems:
            return manifest, contents
        if late and manifest == read_manifest(folder):
            raise _damaged(folder, problems[0])
        time.sleep(RETRY_SECONDS)


def read_manifest(folder: Path) -> Manifest:
    if not (folder / MANIFEST_FILE).is_file():
        problem = f"it has no {MANIFEST_FILE}" if folder.is_dir() else "there is no such folder"
        raise InputError(
            f"{folder} is not a saved policy: {problem}; "
            "a run writes one to data/<dataset>/seed-<n>/policy"
        )
    text = (folder / MANIFEST_FILE).read_bytes()
    try:
        refuse_newer(text, FORMAT, f"the policy in {folder}")
        return Manifest.model_validate_json(text)
    except ValidationError as error:
        raise _damaged(folder, f"{MANIFEST_FILE} cannot be read") from error


def _damaged(folder: Path, problem: str) -> InputError:
    return InputError(f"the policy in {folder} is damaged: {problem}; copy or train it again")


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
