"""The registry of built-in data sets."""

from afa.reading.presets import discrete, large, paper, priced, regression, scikit_learn
from afa.reading.presets.preset import IMAGE_PRESET_NAMES, TablePreset

TABLE_PRESETS: dict[str, TablePreset] = {
    "breast_cancer": scikit_learn.BREAST_CANCER,
    "spambase": paper.SPAMBASE,
    "metabric": paper.METABRIC,
    "cirrhosis": paper.CIRRHOSIS,
    "actg175": paper.ACTG175,
    "ckd": paper.CKD,
    "heart": priced.HEART,
    "thyroid": priced.THYROID,
    "mushroom": discrete.MUSHROOM,
    "nursery": discrete.NURSERY,
    "votes": discrete.VOTES,
    "letter": large.LETTER,
    "magic": large.MAGIC,
    "wine": regression.WINE,
    "communities": regression.COMMUNITIES,
}


def preset_names() -> list[str]:
    return [*TABLE_PRESETS, *IMAGE_PRESET_NAMES]
