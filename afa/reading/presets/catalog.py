"""The built-in data sets."""

from string import ascii_uppercase

import polars as pl

from afa.reading.presets.preset import UCI, ImagePreset, RemoteFile, TablePreset

# ruff: noqa: SIM905 (a header is easier to read as words)


def _breast_cancer() -> pl.DataFrame:
    """It comes with scikit-learn, and so needs no download."""
    from sklearn.datasets import load_breast_cancer

    bundle = load_breast_cancer()
    frame = pl.DataFrame(bundle.data, schema=bundle.feature_names.tolist(), orient="row")
    return frame.with_columns(diagnosis=pl.Series(bundle.target_names[bundle.target].tolist()))


def _genes_and_subtype(frame: pl.DataFrame) -> pl.DataFrame:
    genes = frame.columns[frame.columns.index("brca1") : frame.columns.index("ugt2b7") + 1]
    return frame.select(*genes, _SUBTYPE).filter(frame[_SUBTYPE] != "NC")


def _label_last(frame: pl.DataFrame) -> pl.DataFrame:
    """The publisher's file has the letter first, and KEEL's copy has it last."""
    if str(frame[0, 0]).isdigit():
        return frame
    return frame.rename(dict(zip(frame.columns, ("letter", *_LETTER), strict=True)))


_SUBTYPE = "pam50_+_claudin-low_subtype"
_CIRRHOSIS = "N_Days Age Sex Bilirubin Albumin Platelets Prothrombin Stage Status".split()
_MUSHROOM = """
cap-shape cap-surface cap-color bruises odor gill-attachment gill-spacing gill-size gill-color
stalk-shape stalk-root stalk-surface-above-ring stalk-surface-below-ring stalk-color-above-ring
stalk-color-below-ring veil-type veil-color ring-number ring-type spore-print-color population
habitat
""".split()
_NURSERY = ("parents", "has_nurs", "form", "children", "housing", "finance", "social", "health")
_VOTES = """
handicapped-infants water-project-cost-sharing adoption-of-the-budget-resolution
physician-fee-freeze el-salvador-aid religious-groups-in-schools anti-satellite-test-ban
aid-to-nicaraguan-contras mx-missile immigration synfuels-corporation-cutback education-spending
superfund-right-to-sue crime duty-free-exports export-administration-act-south-africa
""".split()
_LETTER = """
x-box y-box width high onpix x-bar y-bar x2bar y2bar xybar x2ybr xy2br x-ege xegvy y-ege yegvx
""".split()
_LETTER_COUNTS = (
    *(789, 766, 736, 805, 768, 775, 773, 734, 755, 747, 739, 761, 792),
    *(783, 753, 803, 783, 758, 748, 796, 813, 764, 752, 787, 786, 734),
)
_MAGIC = "fLength fWidth fSize fConc fConc1 fAsym fM3Long fM3Trans fAlpha fDist".split()
_COMMUNITIES = """
state county community communityname fold population householdsize racepctblack racePctWhite
racePctAsian racePctHisp agePct12t21 agePct12t29 agePct16t24 agePct65up numbUrban pctUrban medIncome
pctWWage pctWFarmSelf pctWInvInc pctWSocSec pctWPubAsst pctWRetire medFamInc perCapInc whitePerCap
blackPerCap indianPerCap AsianPerCap OtherPerCap HispPerCap NumUnderPov PctPopUnderPov
PctLess9thGrade PctNotHSGrad PctBSorMore PctUnemployed PctEmploy PctEmplManu PctEmplProfServ
PctOccupManu PctOccupMgmtProf MalePctDivorce MalePctNevMarr FemalePctDiv TotalPctDiv PersPerFam
PctFam2Par PctKids2Par PctYoungKids2Par PctTeen2Par PctWorkMomYoungKids PctWorkMom NumIlleg PctIlleg
NumImmig PctImmigRecent PctImmigRec5 PctImmigRec8 PctImmigRec10 PctRecentImmig PctRecImmig5
PctRecImmig8 PctRecImmig10 PctSpeakEnglOnly PctNotSpeakEnglWell PctLargHouseFam PctLargHouseOccup
PersPerOccupHous PersPerOwnOccHous PersPerRentOccHous PctPersOwnOccup PctPersDenseHous
PctHousLess3BR MedNumBR HousVacant PctHousOccup PctHousOwnOcc PctVacantBoarded PctVacMore6Mos
MedYrHousBuilt PctHousNoPhone PctWOFullPlumb OwnOccLowQuart OwnOccMedVal OwnOccHiQuart RentLowQ
RentMedian RentHighQ MedRent MedRentPctHousInc MedOwnCostPctInc MedOwnCostPctIncNoMtg NumInShelters
NumStreet PctForeignBorn PctBornSameState PctSameHouse85 PctSameCity85 PctSameState85 LemasSwornFT
LemasSwFTPerPop LemasSwFTFieldOps LemasSwFTFieldPerPop LemasTotalReq LemasTotReqPerPop
PolicReqPerOffic PolicPerPop RacialMatchCommPol PctPolicWhite PctPolicBlack PctPolicHisp
PctPolicAsian PctPolicMinor OfficAssgnDrugUnits NumKindsDrugsSeiz PolicAveOTWorked LandArea PopDens
PctUsePubTrans PolicCars PolicOperBudg LemasPctPolicOnPatr LemasGangUnitDeploy LemasPctOfficDrugUn
PolicBudgPerPop ViolentCrimesPerPop
""".split()
_THYROID_HISTORY = """
age sex on_thyroxine query_on_thyroxine on_antithyroid_medication sick pregnant thyroid_surgery
I131_treatment query_hypothyroid query_hyperthyroid lithium goitre tumor hypopituitary psych
""".split()
_THYROID_URL = UCI + "102/thyroid+disease.zip"

# The Ontario fees that Turney (1995) collected, in Canadian dollars. Turney lists a full and a
# discounted price. Here the price is the discounted one, and the difference is the group's fee.
_THYROID_ASSAYS = {"TSH": 20.68, "T3": 9.31, "TT4": 12.41, "T4U": 9.31}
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

TABLE_PRESETS = {
    "breast_cancer": TablePreset(
        _breast_cancer, label="diagnosis", class_counts={"benign": 357, "malignant": 212}
    ),
    # The five tables of Guney et al. (2025), with the paper's columns and split.
    "spambase": TablePreset(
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
    ),
    "metabric": TablePreset(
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
    ),
    "cirrhosis": TablePreset(
        RemoteFile(
            "cirrhosis.csv", UCI + "878/cirrhosis+patient+survival+prediction+dataset-1.zip"
        ),
        label="Status",
        class_counts={"C": 232, "CL": 25, "D": 161},
        prepare=lambda frame: frame.select(_CIRRHOSIS),
        paper_split=True,
        fill_with_medians=True,
        budget=7,
        follow_up=("N_Days",),
    ),
    "actg175": TablePreset(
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
    ),
    "ckd": TablePreset(
        RemoteFile(
            "Chronic_Kidney_Dsease_data.csv", "https://www.kaggle.com/dsv/8658224", needs_login=True
        ),
        label="Diagnosis",
        class_counts={"0": 135, "1": 1524},
        prepare=lambda frame: frame.drop("PatientID", "Ethnicity", "DoctorInCharge"),
        positive=1,
        paper_split=True,
    ),
    # With Turney's prices.
    "heart": TablePreset(
        RemoteFile("processed.cleveland.data", UCI + "45/heart+disease.zip"),
        label="disease",
        class_counts={"0": 164, "1": 139},
        header=(*(row[0] for row in _HEART_PRICES), "disease"),
        prepare=lambda frame: frame.with_columns((frame["disease"] != "0").cast(int)),
        kinds=dict.fromkeys(("cp", "restecg", "thal"), "categorical"),
        prices=_HEART_PRICES,
    ),
    "thyroid": TablePreset(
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
    ),
    # The discrete tables on which budgeted learning is usually measured.
    "mushroom": TablePreset(
        RemoteFile("agaricus-lepiota.data", UCI + "73/mushroom.zip"),
        label="edibility",
        class_counts={"e": 4208, "p": 3916},
        header=("edibility", *_MUSHROOM),
        kinds=dict.fromkeys(_MUSHROOM, "categorical"),  # "y", "n", "t" and "f" are codes here
    ),
    "nursery": TablePreset(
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
    ),
    "votes": TablePreset(
        RemoteFile("house-votes-84.data", UCI + "105/congressional+voting+records.zip"),
        label="party",
        class_counts={"democrat": 267, "republican": 168},
        header=("party", *_VOTES),
    ),
    # Larger tables, on which a learner has rows to spare.
    "letter": TablePreset(
        RemoteFile(
            "letter-recognition.data",
            UCI + "59/letter+recognition.zip",
            other_names=("letter.csv",),
        ),
        label="letter",
        class_counts=dict(zip(ascii_uppercase, _LETTER_COUNTS, strict=True)),
        header=(*_LETTER, "letter"),
        prepare=_label_last,
        budget=8,
    ),
    "magic": TablePreset(
        RemoteFile("magic04.data", UCI + "159/magic+gamma+telescope.zip"),
        label="particle",
        class_counts={"g": 12332, "h": 6688},
        header=(*_MAGIC, "particle"),
        budget=5,
        positive="g",
    ),
    # The label is a number.
    "wine": TablePreset(
        RemoteFile("winequality-white.csv", UCI + "186/wine+quality.zip"),
        label="quality",
        class_counts={},
        rows=4898,
        separator=";",
    ),
    "communities": TablePreset(
        RemoteFile("communities.data", UCI + "183/communities+and+crime.zip"),
        label="ViolentCrimesPerPop",
        class_counts={},
        rows=1994,
        header=_COMMUNITIES,
        prepare=lambda frame: frame.drop(_COMMUNITIES[:5]),  # these only identify a row
    ),
}

IMAGE_PRESETS = {
    "digits": ImagePreset("digits", patch=1, views=1),
    "bloodmnist": ImagePreset("medmnist", patch=2, views=8),
    "breastmnist": ImagePreset("medmnist", patch=2, views=2),
    "dermamnist": ImagePreset("medmnist", patch=2, views=8),
    "octmnist": ImagePreset("medmnist", patch=2, views=2),
    "organamnist": ImagePreset("medmnist", patch=2, views=1),
    "organcmnist": ImagePreset("medmnist", patch=2, views=1),
    "organsmnist": ImagePreset("medmnist", patch=2, views=1),
    "pathmnist": ImagePreset("medmnist", patch=2, views=8),
    "pneumoniamnist": ImagePreset("medmnist", patch=2, views=1),
    "retinamnist": ImagePreset("medmnist", patch=2, views=2),
    "tissuemnist": ImagePreset("medmnist", patch=2, views=8),
    "cifar10": ImagePreset("cifar", patch=4, views=2),
    "cifar100": ImagePreset("cifar", patch=4, views=2),
    "fashion_mnist": ImagePreset("fashion_mnist", patch=2, views=2),
    "imagenette": ImagePreset("imagenette", patch=16, views=2, size=224),
}


def preset_names() -> list[str]:
    return [*TABLE_PRESETS, *IMAGE_PRESETS]
