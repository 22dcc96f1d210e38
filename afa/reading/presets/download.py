"""Finding a preset's file or pretrained weights: locally, in a cache, or at the publisher."""

import errno
import hashlib
import logging
import os
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

import pooch
import requests

from afa.core.errors import InputError

if TYPE_CHECKING:  # training fetches weights from here, and must not rerun when a preset changes
    from afa.reading.presets.preset import RemoteFile

TIMEOUT_SECONDS = 60  # of silence from the server
HEADERS = {"User-Agent": "afa (active feature acquisition)"}  # Zenodo refuses the default
WRONG_CHECKSUM = "what arrived does not have the published checksum"
WEIGHTS_FILE = "model.safetensors"
REVISIONS = {"facebook/dinov2-small": "ed25f3a31f01632728cabb09d1542f84ab7b0056"}


class DownloadError(InputError):
    """A download failed. Unlike other bad input, it is worth another try."""


def local_folder(preset: str) -> Path | None:
    """Where `AFA_DATA` says that the user keeps a preset's files."""
    folder = os.environ.get("AFA_DATA")
    return Path(folder).expanduser() / preset if folder else None


def fetch(preset: str, file: "RemoteFile", cache: Path) -> Path:
    """The path of `file`. Only a complete download ever appears in `cache`."""
    target = cache / preset / file.name
    if folder := local_folder(preset):
        for given in (folder / name for name in (file.name, *file.other_names)):
            if given.is_file():
                return given
        # Sites that need a login hand out their files zipped.
        if (archive := folder / f"{file.name}.zip").is_file():
            try:
                return _publish(_member(archive, file.name), target)
            except ValueError as error:
                raise InputError(f"{archive}: {error}. {by_hand(preset, file)}") from error
    if file.needs_login:
        raise InputError(f"The preset {preset} needs a login to download. {by_hand(preset, file)}")
    if target.is_file():
        return target
    with (
        downloading(f"the preset {preset}", by_hand(preset, file)),
        tempfile.TemporaryDirectory() as scratch,
    ):
        path = download(file.url, Path(scratch) / file.name)
        content = _member(path, file.name) if file.url.endswith(".zip") else path.read_bytes()
        if file.sha256 not in (None, hashlib.sha256(content).hexdigest()):
            raise ValueError(WRONG_CHECKSUM)
    return _publish(content, target)


def download(url: str, target: Path, checksum: str | None = None) -> Path:
    """`checksum` is such as "md5:…". `target` appears only if all of the right file has come."""
    pooch.get_logger().setLevel(logging.WARNING)
    downloader = pooch.HTTPDownloader(headers=HEADERS, timeout=TIMEOUT_SECONDS, chunk_size=2**16)
    try:
        return Path(pooch.retrieve(url, checksum, target.name, target.parent, None, downloader))
    except requests.RequestException:
        raise
    except ValueError as error:
        raise ValueError(WRONG_CHECKSUM) from error
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(target)) from error


@contextmanager
def downloading(what: str, advice: str) -> Iterator[None]:
    try:
        yield
    # Not every OSError: a full disk is no reason to try again.
    except (requests.RequestException, ValueError) as error:
        raise DownloadError(f"Could not download {what} ({error}). {advice}") from error


def _member(archive: Path, name: str) -> bytes:
    try:
        with zipfile.ZipFile(archive) as opened:
            for member in opened.namelist():
                if PurePosixPath(member).name == name:
                    return opened.read(member)
    except (zipfile.BadZipFile, zlib.error) as error:
        raise ValueError("the archive is damaged or incomplete") from error
    raise ValueError(f"the archive does not hold {name}")


def _publish(content: bytes, target: Path) -> Path:
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent) as folder:
        partial = Path(folder) / target.name
        partial.write_bytes(content)
        return partial.replace(target)


def by_hand(preset: str, file: "RemoteFile") -> str:
    if folder := local_folder(preset):
        place = f"save it as {folder / file.name}"
    else:
        place = f"save it as FOLDER/{preset}/{file.name} and set AFA_DATA=FOLDER"
    return f"Get {file.name} from {file.url}, then {place}."


def model_folder(source: str, beside: tuple[str, ...] = ()) -> Path:
    """It holds the weights and the files `beside` them. `source` is a folder or a model's name."""
    import huggingface_hub as hub
    from huggingface_hub import errors

    if (folder := Path(source).expanduser()).is_dir():
        return folder
    files, revision = (*beside, WEIGHTS_FILE), REVISIONS.get(source)
    try:
        paths = [hub.try_to_load_from_cache(source, name, revision=revision) for name in files]
        if not all(isinstance(path, str) for path in paths):
            # The download itself would ask a silent hub again and again.
            address = hub.hf_hub_url(source, files[0], revision=revision)
            hub.get_hf_file_metadata(address, timeout=TIMEOUT_SECONDS)
            paths = [hub.hf_hub_download(source, name, revision=revision) for name in files]
        return Path(str(paths[-1])).parent
    except (
        errors.HFValidationError,
        errors.RepositoryNotFoundError,
        errors.RemoteEntryNotFoundError,
    ) as error:
        raise InputError(
            f"classifier.backbone.weights: {source!r} is neither a folder nor a model on the hub "
            f"with {', '.join(files)}"
        ) from error
    except Exception as error:  # its releases differ in their HTTP library, and so in its errors
        if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise DownloadError(
            f"Could not download the model {source} ({error}). Save its {', '.join(files)} "
            "in a folder, and give that as classifier.backbone.weights."
        ) from error


def fetch_weights(url: str, hub: Path) -> None:
    """Put the file at `url` into `torch.hub.get_dir()`, as torch would without a timeout."""
    target = hub / "checkpoints" / PurePosixPath(url).name
    if target.is_file():
        return
    advice = f"Save {url} as {target}, or set classifier.backbone.pretrained to false."
    with downloading("the pretrained weights", advice), tempfile.TemporaryDirectory() as scratch:
        content = download(url, Path(scratch) / target.name).read_bytes()
        # torchvision ends a file's name with the start of its SHA-256.
        if not hashlib.sha256(content).hexdigest().startswith(target.stem.rpartition("-")[2]):
            raise ValueError(WRONG_CHECKSUM)
    _publish(content, target)
