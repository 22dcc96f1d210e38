"""Finding pretrained weights: on the model hub, in a folder, or where torchvision has them."""

import errno
import hashlib
import tempfile
from pathlib import Path, PurePosixPath

from afa.core.errors import InputError
from afa.reading.presets.download import FAILED_DOWNLOAD, WRONG_CHECKSUM, DownloadError, download

WEIGHTS_FILE = "model.safetensors"
MODEL_FILES = [WEIGHTS_FILE, "config.json", "preprocessor_config.json"]


def model_folder(source: str) -> Path:
    """`source` is a folder, or else a model's name on the hub."""
    from huggingface_hub import errors, snapshot_download

    if (folder := Path(source).expanduser()).is_dir():
        return folder
    try:
        return Path(snapshot_download(source, allow_patterns=MODEL_FILES))
    except (errors.HFValidationError, errors.RepositoryNotFoundError) as error:
        raise InputError(
            f"classifier.backbone.weights: {source!r} is neither a folder nor a model on the hub"
        ) from error
    except Exception as error:  # its releases differ in their HTTP library, and so in its errors
        if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise DownloadError(
            f"Could not download the model {source} ({error}). Save its {', '.join(MODEL_FILES)} "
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
