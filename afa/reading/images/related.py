"""Images that are no cases of their own: masks, one patient's slices, and copies."""

import hashlib
import re
from collections import Counter
from pathlib import Path

import numpy as np
from PIL import Image

from afa.core.errors import InputError
from afa.reading.images.files import decode
from afa.reading.splits.groups import least_connected

MASK_WORD = re.compile(
    r"(?<![a-z])(mask|seg|segmentation|label|annotation|gt|ground[-_ ]?truth)s?(?![a-z])", re.I
)
MOST_MASK_VALUES = 16
PATIENT_IN_NAME = re.compile(
    r"(?<![a-z0-9])(patient|pat|pt|p|subject|subj|sub|person|participant|case|mrn)[-_ ]?(id)?"
    r"[-_ ]?\d+|^.*\d.*?(?=[-_ ]+(slice|frame|tile|patch|view)[-_ ]?\d)",
    re.I,
)
THUMBNAIL_SIDE = 16
NEIGHBOURS = 5
COPY_DISTANCE = 0.2  # as a share of the distance to the last of those neighbours


def find_masks(place: Path, paths: list[Path]) -> set[Path]:
    """Those of `paths` below `place` that outline another image.

    A mask lies in a folder such as `masks`, or is named after an image beside it: with a word such
    as `mask`, or with any addition if it alone has just a few values.
    """
    for name, path in {path.relative_to(place).parts[0]: path for path in paths}.items():
        if MASK_WORD.search(name) and _is_flat(path):
            raise InputError(
                f"{place / name} holds masks, and would be a class. Move it away, and give the "
                "folder that holds the classes' folders. If it is a class, give --allow masks."
            )
    by_stem = {path.with_suffix(""): path for path in paths}
    numbered = {(path.parent, _digits(path)) for path in paths if not MASK_WORD.search(path.stem)}

    def is_mask(path: Path) -> bool:
        label, *folders, _ = path.relative_to(place).parts
        if any(MASK_WORD.search(folder.replace(label, "")) for folder in folders):
            return True
        original, is_named = _named_after(path, by_stem), MASK_WORD.search(path.stem)
        if is_named and not MASK_WORD.search(label):
            return bool(original) or (path.parent, _digits(path)) in numbered or _is_flat(path)
        return original is not None and _is_flat(path) and not _is_flat(original)

    masks = set(filter(is_mask, paths))
    if len(masks) == len(paths):
        raise InputError(f"{place} holds only masks. If they are the cases, give --allow masks.")
    return masks


def _is_flat(path: Path) -> bool:
    return len(np.unique(decode(path))) <= MOST_MASK_VALUES


def _digits(path: Path) -> tuple[str, ...]:
    return tuple(re.findall(r"\d+", path.stem))


def _named_after(path: Path, by_stem: dict[Path, Path]) -> Path | None:
    """Such as scan1.png for scan1_mask.png. Without a number, a name is no one image's."""
    stems = (path.stem[: cut.start()] for cut in re.finditer(r"[-_ .]", path.stem))
    names = (path.with_name(stem) for stem in stems if re.search(r"\d", stem))
    return next((by_stem[name] for name in names if name in by_stem), None)


def find_patients(files: dict[str, list[Path]]) -> dict[str, np.ndarray]:
    """By split, the patient of each path, which starts at its class; empty if nothing tells.

    A subfolder of a class is a patient, unless all images lie in the like, such as `images`.
    Without one, a file's name may tell. An image of nobody is named by its own path.
    """
    paths = [path for split in files.values() for path in split]
    depth = 1
    while all(len(path.parts) > depth + 1 for path in paths):
        if len({path.parts[depth].replace(path.parts[0], "") for path in paths}) > 1:
            break
        depth += 1

    patients = {}
    for split, own in files.items():
        by_stem = {path.with_suffix(""): path for path in own}
        named = {path: match[0] for path in own if (match := PATIENT_IN_NAME.search(path.stem))}
        # Names such as case1.png only count the images, and start again in every folder.
        if len({(path.parent, name) for path, name in named.items()}) == len(named):
            named = {}
        patients[split] = [
            path.parts[depth]
            if len(path.parts) > depth + 1
            else named.get(path, f"{split}/{_named_after(path, by_stem) or path}")
            for path in own
        ]
    counts = Counter(name for names in patients.values() for name in names)
    return {split: np.array(names) for split, names in patients.items() if len(counts) < len(paths)}


def digest_of(pixels: np.ndarray) -> bytes:
    """The same for a copy in another lossless format, also if it is mirrored or turned."""
    if (pixels == pixels[..., :1]).all():
        pixels = pixels[..., :1]
    sides = (pixels, pixels.swapaxes(0, 1))
    views = [side[::down, ::across] for side in sides for down in (1, -1) for across in (1, -1)]
    rows = [view[len(view) // 3].tobytes() for view in views]  # they spare hashing most views
    chosen = (view for view, row in zip(views, rows, strict=True) if row == min(rows))
    return min(hashlib.sha256(view.tobytes()).digest() for view in chosen)


def thumbnail_of(pixels: np.ndarray) -> np.ndarray:
    grey = Image.fromarray(pixels.mean(axis=2, dtype=np.float32))
    return np.asarray(grey.resize((THUMBNAIL_SIDE, THUMBNAIL_SIDE))).ravel()


def find_originals(digests: list[bytes], thumbnails: list[np.ndarray]) -> np.ndarray:
    """[images]: the position of the first image that each is a copy of, or else its own.

    A copy that was resized or compressed is much nearer to its original than to other images.
    """
    from sklearn.neighbors import NearestNeighbors

    _, firsts, sets = np.unique(digests, return_index=True, return_inverse=True)
    if thumbnails and len(firsts) > NEIGHBOURS:
        search = NearestNeighbors(n_neighbors=NEIGHBOURS).fit(np.stack(thumbnails)[firsts])
        distances, neighbours = search.kneighbors()
        reach = COPY_DISTANCE * distances[:, -1]
        rows, ranks = np.nonzero(distances < np.minimum(reach[:, None], reach[neighbours]))
        joined = least_connected(len(firsts), rows, neighbours[rows, ranks])[sets]
        _, firsts, sets = np.unique(joined, return_index=True, return_inverse=True)
    return firsts[sets]
