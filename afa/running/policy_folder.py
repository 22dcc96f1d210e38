"""The files of a saved policy. Format 1 is kept readable by every later release."""

import hashlib
import tempfile
from pathlib import Path

from pydantic import ValidationError
from safetensors import SafetensorError

from afa.core.errors import InputError
from afa.core.formats import Versioned, refuse_newer
from afa.core.method import Method
from afa.core.parts import ARRAYS_FILE, STRUCTURE_FILE, load_part, save_part
from afa.core.schema import Schema

FORMAT = 1
MANIFEST_FILE = "policy.json"
SCHEMA_FILE = "schema.json"
CONTENT_FILES = (SCHEMA_FILE, STRUCTURE_FILE, ARRAYS_FILE)


class _Manifest(Versioned):
    method: str
    sha256: dict[str, str]


def write_policy(method: Method, name: str, folder: Path) -> None:
    """A policy that is already there is replaced only once the new one is wholly on disk."""
    try:
        if folder.exists() and not (folder / MANIFEST_FILE).is_file() and any(folder.iterdir()):
            raise InputError(f"{folder} holds files that are not a policy; choose another folder")
        folder = folder.resolve()
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".saving-", dir=folder.parent) as temporary:
            draft = Path(temporary) / "policy"
            _write_files(method, name, draft)
            if not folder.exists():
                draft.rename(folder)
                return
            for file in (*CONTENT_FILES, MANIFEST_FILE):
                (draft / file).replace(folder / file)
    except (OSError, SafetensorError) as error:
        raise InputError(f"cannot save the policy to {folder}: {error}") from error


def _write_files(method: Method, name: str, folder: Path) -> None:
    save_part(method, folder)
    (folder / SCHEMA_FILE).write_text(method.schema.to_json(), encoding="utf-8")
    # safetensors makes its file private, which would stop another account from serving it.
    (folder / ARRAYS_FILE).chmod((folder / SCHEMA_FILE).stat().st_mode)
    checksums = {file: _checksum(folder / file) for file in CONTENT_FILES}
    manifest = _Manifest(format=FORMAT, method=name, sha256=checksums)
    (folder / MANIFEST_FILE).write_text(manifest.model_dump_json(indent=1), encoding="utf-8")


def read_policy(folder: Path) -> tuple[Method, str]:
    """The method and its name. The modules of its parts must be imported: see `afa.registry`."""
    try:
        manifest = _read_manifest(folder)
        for file in CONTENT_FILES:
            if not (folder / file).is_file():
                raise _damaged(folder, f"{file} is missing")
            if _checksum(folder / file) != manifest.sha256.get(file):
                raise _damaged(folder, f"{file} does not match its checksum")
    except OSError as error:
        raise InputError(f"cannot read the policy in {folder}: {error}") from error
    try:
        schema = Schema.from_json((folder / SCHEMA_FILE).read_text(encoding="utf-8"))
        return load_part(folder, schema, Method), manifest.method
    except (KeyError, TypeError, ValueError, SafetensorError) as error:
        raise InputError(
            f"the policy in {folder} needs something that this version of afa lacks ({error}); "
            "upgrade afa, or first import the module that defines it"
        ) from error


def _read_manifest(folder: Path) -> _Manifest:
    if not (folder / MANIFEST_FILE).is_file():
        problem = f"it has no {MANIFEST_FILE}" if folder.is_dir() else "there is no such folder"
        raise InputError(
            f"{folder} is not a saved policy: {problem}; "
            "a run writes one to data/<dataset>/seed-<n>/policy"
        )
    text = (folder / MANIFEST_FILE).read_bytes()
    try:
        refuse_newer(text, FORMAT, f"the policy in {folder}")
        return _Manifest.model_validate_json(text)
    except ValidationError as error:
        raise _damaged(folder, f"{MANIFEST_FILE} cannot be read") from error


def _damaged(folder: Path, problem: str) -> InputError:
    return InputError(f"the policy in {folder} is damaged: {problem}; copy or train it again")


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
