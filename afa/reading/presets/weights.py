"""Finding pretrained weights: on the model hub, in a folder, or where torchvision has them."""

import errno
import hashlib
import tempfile
from pathlib import Path, PurePosixPath

from afa.core.errors import InputError
from afa.reading.presets.download import (
    FAILED_DOWNLOAD,
    TIMEOUT_SECONDS,
    WRONG_CHECKSUM,
    DownloadError,
    download,
)

WEIGHTS_FILE = "model.safetensors"
REVISIONS = {"facebook/dinov2-small": "ed25f3a31f01632728cabb09d1542f84ab7b0056"}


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
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent) as folder:
        try:
            partial = download(url, Path(folder) / target.name)
            _check_name(partial)
        except FAILED_DOWNLOAD as error:
            raise DownloadError(
                f"Could not download the pretrained weights ({error}). Save {url} as {target}, "
                "or set classifier.backbone.pretrained to false."
            ) from error
        partial.replace(target)


def _check_name(path: Path) -> None:
    """torchvision ends a file's name with the start of its SHA-256."""
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    if not digest.startswith(path.stem.rpartition("-")[2]):
        raise ValueError(WRONG_CHECKSUM)
