"""Two larger tables, on which a learner has rows to spare."""

from string import ascii_uppercase

import polars as pl

from afa.reading.presets.preset import UCI, RemoteFile, TablePreset

_LETTER = (
    *("x-box", "y-box", "width", "high", "onpix", "x-bar", "y-bar", "x2bar"),
    *("y2bar", "xybar", "x2ybr", "xy2br", "x-ege", "xegvy", "y-ege", "yegvx"),
)
_LETTER_COUNTS = (
    *(789, 766, 736, 805, 768, 775, 773, 734, 755, 747, 739, 761, 792),
    *(783, 753, 803, 783, 758, 748, 796, 813, 764, 752, 787, 786, 734),
)
_MAGIC = (
    *("fLength", "fWidth", "fSize", "fConc", "fConc1"),
    *("fAsym", "fM3Long", "fM3Trans", "fAlpha", "fDist"),
)


def _label_last(frame: pl.DataFrame) -> pl.DataFrame:
    """The publisher's file has the letter first, and KEEL's copy has it last."""
    if str(frame[0, 0]).isdigit():
        return frame
    return frame.rename(dict(zip(frame.columns, ("letter", *_LETTER), strict=True)))


LETTER = TablePreset(
    RemoteFile(
        "letter-recognition.data", UCI + "59/letter+recognition.zip", other_names=("letter.csv",)
    ),
    label="letter",
    class_counts=dict(zip(ascii_uppercase, _LETTER_COUNTS, strict=True)),
    header=(*_LETTER, "letter"),
    prepare=_label_last,
    budget=8,
)

MAGIC = TablePreset(
    RemoteFile("magic04.data", UCI + "159/magic+gamma+telescope.zip"),
    label="particle",
    class_counts={"g": 12332, "h": 6688},
    header=(*_MAGIC, "particle"),
    budget=5,
    positive="g",
)
