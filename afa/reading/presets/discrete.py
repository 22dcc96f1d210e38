"""The discrete tables on which budgeted learning is usually measured."""

from afa.reading.presets.preset import UCI, RemoteFile, TablePreset

_MUSHROOM = (
    "cap-shape",
    "cap-surface",
    "cap-color",
    "bruises",
    "odor",
    "gill-attachment",
    "gill-spacing",
    "gill-size",
    "gill-color",
    "stalk-shape",
    "stalk-root",
    "stalk-surface-above-ring",
    "stalk-surface-below-ring",
    "stalk-color-above-ring",
    "stalk-color-below-ring",
    "veil-type",
    "veil-color",
    "ring-number",
    "ring-type",
    "spore-print-color",
    "population",
    "habitat",
)
_NURSERY = ("parents", "has_nurs", "form", "children", "housing", "finance", "social", "health")
_VOTES = (
    "handicapped-infants",
    "water-project-cost-sharing",
    "adoption-of-the-budget-resolution",
    "physician-fee-freeze",
    "el-salvador-aid",
    "religious-groups-in-schools",
    "anti-satellite-test-ban",
    "aid-to-nicaraguan-contras",
    "mx-missile",
    "immigration",
    "synfuels-corporation-cutback",
    "education-spending",
    "superfund-right-to-sue",
    "crime",
    "duty-free-exports",
    "export-administration-act-south-africa",
)

MUSHROOM = TablePreset(
    RemoteFile("agaricus-lepiota.data", UCI + "73/mushroom.zip"),
    label="edibility",
    class_counts={"e": 4208, "p": 3916},
    header=("edibility", *_MUSHROOM),
    kinds=dict.fromkeys(_MUSHROOM, "categorical"),  # "y", "n", "t" and "f" are codes here
)

NURSERY = TablePreset(
    RemoteFile("nursery.data", UCI + "76/nursery.zip"),
    label="rating",
    class_counts={
        "not_recom": 4320,
        "priority": 4266,
        "recommend": 2,
        "spec_prior": 4044,
        "very_recom": 328,
    },
    header=(*_NURSERY, "rating"),
    kinds=dict.fromkeys(_NURSERY, "categorical"),
)

VOTES = TablePreset(
    RemoteFile("house-votes-84.data", UCI + "105/congressional+voting+records.zip"),
    label="party",
    class_counts={"democrat": 267, "republican": 168},
    header=("party", *_VOTES),
)
