"""The five tables of Guney et al. (2025), with the paper's columns and split."""

from typing import TYPE_CHECKING

from afa.reading.presets.preset import UCI, RemoteFile, TablePreset

if TYPE_CHECKING:
    import polars as pl

_SUBTYPE = "pam50_+_claudin-low_subtype"


def _genes_and_subtype(frame: "pl.DataFrame") -> "pl.DataFrame":
    return frame[:, "brca1":"ugt2b7"].with_columns(frame[_SUBTYPE]).filter(frame[_SUBTYPE] != "NC")  # type: ignore[misc]


SPAMBASE = TablePreset(
    # UCI's own file holds the same rows, but not in the order that the paper splits.
    RemoteFile(
        "spam.csv",
        "https://raw.githubusercontent.com/iancovert/dynamic-selection/"
        "e2b6f7403fdac4d217ac2ec5dea96acd60240b60/datasets/spam.csv",
        sha256="6da53e84a5e300430bfd3ee68fdc4e4bc42cedbc3c3ddfc61ac897348453da07",
    ),
    label="Outcome",
    class_counts={"0": 2788, "1": 1813},
    paper_split=True,
)

METABRIC = TablePreset(
    RemoteFile(
        "METABRIC_RNA_Mutation.csv",
        "https://www.kaggle.com/datasets/raghadalharbi/"
        "breast-cancer-gene-expression-profiles-metabric",
        needs_login=True,
    ),
    label=_SUBTYPE,
    class_counts={
        "Basal": 199,
        "claudin-low": 199,
        "Her2": 220,
        "LumA": 679,
        "LumB": 461,
        "Normal": 140,
    },
    prepare=_genes_and_subtype,
    paper_split=True,
)

CIRRHOSIS = TablePreset(
    RemoteFile("cirrhosis.csv", UCI + "878/cirrhosis+patient+survival+prediction+dataset-1.zip"),
    label="Status",
    class_counts={"C": 232, "CL": 25, "D": 161},
    prepare=lambda frame: frame.select(
        "N_Days",
        "Age",
        "Sex",
        "Bilirubin",
        "Albumin",
        "Platelets",
        "Prothrombin",
        "Stage",
        "Status",
    ),
    paper_split=True,
    fill_with_medians=True,
    budget=7,
    follow_up=("N_Days",),
)

ACTG175 = TablePreset(
    RemoteFile(
        "data.csv",
        UCI + "890/data.csv",
        sha256="cf58638c7687764ccb32d037938142518293d505eec349ccec406d4d42ba9532",
    ),
    label="cid",
    class_counts={"0": 1618, "1": 521},
    prepare=lambda frame: frame.drop("pidnum"),
    paper_split=True,
    follow_up=("time", "offtrt"),
)

CKD = TablePreset(
    RemoteFile(
        "Chronic_Kidney_Dsease_data.csv", "https://www.kaggle.com/dsv/8658224", needs_login=True
    ),
    label="Diagnosis",
    class_counts={"0": 135, "1": 1524},
    prepare=lambda frame: frame.drop("PatientID", "Ethnicity", "DoctorInCharge"),
    positive=1,
    paper_split=True,
)
