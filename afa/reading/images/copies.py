"""Images that lie in two splits, and so flatter the scores."""

import hashlib

from afa.core.dataset import SPLITS, Dataset
from afa.reading.images.collection import Images

COPIES_LISTED = 4


def copy_warnings(dataset: Dataset, parts: list[Images]) -> list[str]:
    """Stored pixels are compared, so a copy may have another name or lossless format."""
    earlier: dict[bytes, int] = {}
    warnings = []
    for split in SPLITS:
        cases = getattr(dataset, split)
        digests = [hashlib.sha256(pixels.tobytes()).digest() for pixels in cases.values]
        images = list(zip(digests, cases.ids.tolist(), strict=True))
        if copies := [(at, earlier[digest]) for digest, at in images if digest in earlier]:
            pairs = (f"{_name(parts, a)} is {_name(parts, b)}" for a, b in copies[:COPIES_LISTED])
            more = f"; and {len(copies) - COPIES_LISTED:,} more" * (len(copies) > COPIES_LISTED)
            warnings.append(
                f"Warning: {len(copies):,} of the {len(cases):,} {split} images are copies of "
                f"images in another split, so scores will flatter: {'; '.join(pairs)}{more}. "
                "Remove the copies."
            )
        earlier = dict(reversed(images)) | earlier
    return warnings


def _name(parts: list[Images], position: int) -> str:
    first, *others = parts
    count = len(first.labels)
    return first.name(position) if position < count else _name(others, position - count)
