"""Two tables with the Ontario fees that Turney (1995) collected, in Canadian dollars.

Turney lists a full and a discounted price. Here the price is the discounted one, and the
difference is the group's fee.
"""

from afa.reading.presets.preset import UCI, RemoteFile, TablePreset

_HEART_PRICES = (
    ("age", 1.00, None, None),
    ("sex", 1.00, None, None),
    ("cp", 1.00, None, None),
    ("trestbps", 1.00, None, None),
    ("chol", 5.17, "blood draw", 2.10),
    ("fbs", 3.10, "blood draw", 2.10),
    ("restecg", 15.50, None, None),
    ("thalach", 1.00, "thallium scan", 101.90),
    ("exang", 1.00, "exercise ECG", 86.30),
    ("oldpeak", 1.00, "exercise ECG", 86.30),
    ("slope", 1.00, "exercise ECG", 86.30),
    ("ca", 100.90, None, None),
    ("thal", 1.00, "thallium scan", 101.90),
)

HEART = TablePreset(
    RemoteFile("processed.cleveland.data", UCI + "45/heart+disease.zip"),
    label="disease",
    class_counts={"0": 164, "1": 139},
    header=(*(row[0] for row in _HEART_PRICES), "disease"),
    prepare=lambda frame: frame.with_columns((frame["disease"] != "0").cast(int)),
    kinds=dict.fromkeys(("cp", "restecg", "thal"), "categorical"),
    prices=_HEART_PRICES,
)

_THYROID_HISTORY = (
    "age",
    "sex",
    "on_thyroxine",
    "query_on_thyroxine",
    "on_antithyroid_medication",
    "sick",
    "pregnant",
    "thyroid_surgery",
    "I131_treatment",
    "query_hypothyroid",
    "query_hyperthyroid",
    "lithium",
    "goitre",
    "tumor",
    "hypopituitary",
    "psych",
)
_THYROID_ASSAYS = {"TSH": 20.68, "T3": 9.31, "TT4": 12.41, "T4U": 9.31}
_THYROID_URL = UCI + "102/thyroid+disease.zip"

THYROID = TablePreset(
    RemoteFile(
        "ann-train.data",
        _THYROID_URL,
        sha256="3da53a156bda36cb0c97e9f4b6b111c9226c54c4aa00230de5604b787c47e3a6",
    ),
    test_file=RemoteFile(
        "ann-test.data",
        _THYROID_URL,
        sha256="c649ea19416e78c7996cfaaa2a9e281cb597d4b075aaa68c494fc3e4ee3aa30b",
    ),
    label="diagnosis",
    class_counts={"1": 166, "2": 368, "3": 6666},
    header=(*_THYROID_HISTORY, *_THYROID_ASSAYS, "FTI", "diagnosis"),
    separator=None,
    prepare=lambda frame: frame.drop("FTI"),  # computed from TT4 and T4U, so it has no price
    prices=(
        *((name, 1.00, None, None) for name in _THYROID_HISTORY),
        *((name, price, "blood draw", 2.10) for name, price in _THYROID_ASSAYS.items()),
    ),
)
