"""The built-in image sets, through the libraries that publish them."""

import gzip
import hashlib
import tarfile
import tempfile
import zlib
from pathlib import Path

import numpy as np

from afa.core.errors import InputError
from afa.reading.images.sources import Collection, Images, images_from_files
from afa.reading.presets.catalog import IMAGE_PRESETS
from afa.reading.presets.download import by_hand, download, downloading, local_folder
from afa.reading.presets.preset import RemoteFile

IMAGENETTE = RemoteFile(
    "imagenette2.tgz", "https://s3.amazonaws.com/fast-ai-imageclas/imagenette2.tgz"
)
IMAGENETTE_MD5 = "fe2fc210e6bb7c5664d602c3cd71e612"
IMAGENETTE_SIZES = (9469, 3925)
# Of what each file unpacks to, since copies such as Debian's are compressed anew.
FASHION_MD5 = {
    "t10k-images-idx3-ubyte": "8181f5470baa50b63fa0f6fddb340f0a",
    "t10k-labels-idx1-ubyte": "15d484375f8d13e6eb1aabb0c3f46965",
    "train-images-idx3-ubyte": "f4a8712d7a061bf5bd6d2ca38dc4d50a",
    "train-labels-idx1-ubyte": "9018921c3c673c538a1fc5bad174d6f9",
}


def read_preset(name: str, cache: Path) -> Collection:
    readers = {
        "digits": _digits,
        "medmnist": _medmnist,
        "cifar": _cifar,
        "fashion_mnist": _fashion_mnist,
        "imagenette": _imagenette,
    }
    return readers[IMAGE_PRESETS[name].library](name, cache / name)


def _digits(name: str, _: Path) -> Collection:
    from sklearn.datasets import load_digits

    digits = load_digits()
    pixels = np.round(digits.images * 255 / 16).astype(np.uint8)
    return Collection(name, [Images.in_memory(pixels, digits.target)])


def _medmnist(name: str, cache: Path) -> Collection:
    import medmnist
    from torchvision.datasets.utils import check_integrity

    info = medmnist.INFO[name]
    opener, file = getattr(medmnist, info["python_class"]), RemoteFile(f"{name}.npz", info["url"])
    root = _locate(name, file, info["MD5"], file.name, cache)
    if not check_integrity(root / file.name, info["MD5"]):
        raise InputError(
            f"{root / file.name} is damaged or not the official file; a copy of your own can be "
            f"given as `data`. {by_hand(name, file)}"
        )
    splits = (opener(split, root=root) for split in ("train", "val", "test"))
    parts = [Images.in_memory(split.imgs, split.labels[:, 0]) for split in splits]
    return Collection(name, parts, class_names=tuple(info["label"].values()))


def _cifar(name: str, cache: Path) -> Collection:
    from torchvision import datasets

    opener = getattr(datasets, name.upper())
    file = RemoteFile(opener.filename, opener.url)
    root = _locate(name, file, opener.tgz_md5, opener.base_folder, cache)
    try:
        splits = [opener(root, train=is_train) for is_train in (True, False)]
    except RuntimeError as error:
        raise InputError(
            f"{root / opener.base_folder} is damaged: remove it. {by_hand(name, file)}"
        ) from error
    parts = [Images.in_memory(split.data, np.array(split.targets)) for split in splits]
    return Collection(name, parts, class_names=tuple(splits[0].classes))


def _fashion_mnist(name: str, cache: Path) -> Collection:
    from torchvision.datasets import FashionMNIST

    def read(stem: str, header: int) -> np.ndarray:
        file = RemoteFile(f"{stem}.gz", f"{FashionMNIST.mirrors[0]}{stem}.gz")
        given = local_folder(name)
        if not (given and (path := given / stem).is_file()):  # some browsers unpack it
            md5 = dict(FashionMNIST.resources)[file.name]
            path = _locate(name, file, md5, file.name, cache) / file.name
        try:
            content = gzip.decompress(path.read_bytes()) if path.suffix else path.read_bytes()
        except (gzip.BadGzipFile, zlib.error, EOFError) as error:
            raise InputError(f"{path} is damaged. {by_hand(name, file)}") from error
        if hashlib.md5(content, usedforsecurity=False).hexdigest() != FASHION_MD5[stem]:
            raise InputError(f"{path} is not the official file. {by_hand(name, file)}")
        return np.frombuffer(content, np.uint8, offset=header)

    parts = [
        Images.in_memory(
            read(f"{split}-images-idx3-ubyte", 16).reshape(-1, 28, 28),
            read(f"{split}-labels-idx1-ubyte", 8),
        )
        for split in ("train", "t10k")
    ]
    return Collection(name, parts, class_names=tuple(FashionMNIST.classes))


def _imagenette(name: str, cache: Path) -> Collection:
    from torchvision.datasets import Imagenette

    root = _locate(name, IMAGENETTE, IMAGENETTE_MD5, "imagenette2", cache)
    parts: list[Images] = []
    notes: list[str] = []
    for split in ("train", "val"):
        try:
            files = Imagenette(root, split, loader=Path)
        except (OSError, KeyError) as error:
            raise InputError(
                f"{root / 'imagenette2'} is damaged ({error}). {by_hand(name, IMAGENETTE)}"
            ) from error
        paths, labels = zip(*files, strict=True)
        names = np.array([files.classes[label][0] for label in labels])
        parts.append(images_from_files(list(paths), names, notes))
    if (sizes := tuple(len(part.labels) for part in parts)) != IMAGENETTE_SIZES:
        notes.append(f"Warning: this copy has {sizes} images, not the official {IMAGENETTE_SIZES}.")
    return Collection(name, parts, notes=notes)


def _locate(preset: str, file: RemoteFile, md5: str, wanted: str, cache: Path) -> Path:
    """The folder that holds `wanted`: `file` itself, or the folder that it unpacks to.

    It appears in `cache` only once it is complete. The libraries' own downloads are not used:
    they wait for ever on a silent server, and medmnist's turns Ctrl-C into an error.
    """
    given = local_folder(preset)
    for folder in (given, cache):
        if folder and (folder / wanted).exists():
            return folder
    cache.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=cache) as temporary:
        partial = Path(temporary)
        if not (given and (source := given / file.name).is_file()):
            with downloading(f"the preset {preset}", by_hand(preset, file)):
                source = download(file.url, partial / file.name, f"md5:{md5}")
        if wanted != file.name:
            _unpack(source, partial / wanted, by_hand(preset, file))
        if not (cache / wanted).exists():  # another seed's stage may have been quicker
            (partial / wanted).replace(cache / wanted)
    return cache


def _unpack(archive: Path, wanted: Path, advice: str) -> None:
    from torchvision.datasets.utils import extract_archive

    try:
        extract_archive(archive, wanted.parent)
    except (tarfile.TarError, zlib.error, EOFError) as error:
        raise InputError(f"{archive} is damaged. {advice}") from error
    if not wanted.exists():
        raise InputError(f"{archive} does not hold {wanted.name}. {advice}")
