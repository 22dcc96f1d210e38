"""Writes the stored samples of a new format: python -m tests.interface.freeze NAME

A released format's samples are never made again. Further archives hold the rarer parts, a policy
for large patches, and what a hospital stores.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
import torch
from sklearn.linear_model import LogisticRegression

import afa
from afa.batch import predict
from afa.core.layouts import ImageLayout
from afa.core.method import Method
from afa.graph import METHODS, run_steps
from afa.models.calibration import calibrate
from afa.models.images.pretraining import build_backbone
from afa.models.settings import BackboneSettings
from afa.models.training import Run
from afa.policy import Policy
from afa.selectors.information_gain.patches import GainPolicy
from afa.selectors.information_gain.planning import fit_lookahead
from afa.selectors.information_gain.tables import Models, Plan, Structure
from afa.selectors.lists import FixedOrder
from afa.stopping.fitting import with_stop_rule
from tests import toy
from tests.interface.hospital import freeze_hospital
from tests.interface.own import Cheapest, Doubtful
from tests.pictures import dataset_of, network, signposts
from tests.toy import settings

BRIEF = {"max_updates": 8}
NETWORKS = ["gdfs", "dime", "eddi", "aaco", "dqn"]
RIVALS = {"methods": ["exact_tree", *NETWORKS], "width": 8}
TINY = settings(toy.TINY | {"rivals": RIVALS | dict.fromkeys(["pretraining", *NETWORKS], BRIEF)})
PRICES = {
    "column": ["age", "ward", "sodium", "potassium", "marker", "glucose", "scan"],
    "price": [0.0, 0.1, 2.0, 2.0, 7.7, 0.7, 30.0],
    "requires": [None, None, None, None, "ward", None, None],
    "low": [-9.0, None, None, None, None, None, None],
}
PENALTIES = {"true": ["no", "yes"], "decided": ["yes", "no"], "penalty": [100, 300]}


def table_methods(dataset):
    trained = run_steps(dataset, TINY, Run())
    methods = {n: trained[n] for n in METHODS if n in trained and not METHODS[n].control}
    del methods["stage1"]
    # The networks are barely trained: a stopping rule would let them buy nothing.
    finished = {name: calibrate(method, dataset.validation) for name, method in methods.items()}
    return finished | {"refined": with_stop_rule(methods["refined"], dataset, 0)}


def table_of(dataset, cases):
    names = [column.name for column in dataset.schema.columns]
    table = pl.DataFrame(cases.values.round(2), names, nan_to_null=True).fill_nan(None)
    return table.with_columns(pl.col("ward").replace_strict([0, 1, 2], list("abc")))


def policies_with_rules():
    """As users make them, so each holds a profile, curves and, where it can, a protocol."""
    clinic = toy.clinic(250)
    table, ill = table_of(clinic, clinic.train), clinic.train.labels
    classes = table.with_columns(y=np.array(["no", "yes"])[ill])
    numbers = table.with_columns(y=pl.col("sodium") + pl.col("age") / 2 + ill)
    penalties = pl.DataFrame(PENALTIES)
    fits = {
        "rounds": (classes, {"rounds": 2, "penalties": penalties, "method": "stage2"}),
        "sensitivity": (classes, {"positive": "yes", "sensitivity": 0.8, "method": "stage2"}),
        "number": (numbers, {"width": 2.5, "method": "fixed_list"}),
        "own_predictor": (classes, {"estimator": LogisticRegression(), "method": "fixed_list"}),
    }
    small = toy.TINY | {"refine": {"enabled": False}}  # its pooled trees are large, and kept once
    shared = {"prices": pl.DataFrame(PRICES), "budget": 15, "params": small, "verbose": False}
    shared["empty"] = "unavailable"
    return {name: afa.fit(rows, "y", **shared, **options) for name, (rows, options) in fits.items()}


def image_method(name, schema):
    backbone = network(name, schema)
    policy = GainPolicy(schema, backbone, [0, 8]).eval()
    # Some layers start at zero, and the policy would only follow its list. Three values pack well.
    for weights in policy.parameters():
        weights.data = torch.randint_like(weights, -1, 2) / 2
    return Method(schema, policy, backbone)


def common_policies():
    schema = signposts(60).schema
    methods = table_methods(toy.clinic(150)) | {
        "images": image_method("patch_transformer", schema),
        "images_vit": image_method("vit", schema),
    }
    return {name: Policy(method, name) for name, method in methods.items()} | policies_with_rules()


def rarer_policies():
    clinic = toy.clinic(900)
    few = clinic.train[:90]
    rows = table_of(clinic, few).with_columns(y=np.array(["no", "yes"])[few.labels])
    fits = {
        "stopped_list": {"method": "stopped_list", "penalties": pl.DataFrame(PENALTIES)},
        "one_round": {
            "method": "fixed_list",
            "rounds": 1,
            "prices": pl.DataFrame(PRICES).drop("requires"),
        },
        "own_method": {"method": Cheapest()},
        "kept_network": {"method": Doubtful()},
        "flowchart": {"method": "flowchart"},
        "not_ordered": {"method": "fixed_list", "empty": "not_ordered", "compare": ["scan"]},
        "two_step_list": {"method": "two_step_list", "penalties": pl.DataFrame(PENALTIES)},
    }
    shared = {"prices": pl.DataFrame(PRICES), "budget": 15, "params": toy.TINY, "verbose": False}
    shared["empty"] = "unavailable"
    policies = {name: afa.fit(rows, "y", **shared | options) for name, options in fits.items()}

    # `ward` says which other columns matter.
    listed = FixedOrder([1, 2, 3])
    found = Structure.find(clinic.schema, clinic.train, listed, False, 1.0, 0)
    models = Models(found, [gated := found.gaussian(clinic.train)], lead=1)
    assert gated.gates
    policies["gated"] = Policy(Method(clinic.schema, models.selector(Plan((0,))), gated), "refined")
    ahead = fit_lookahead(clinic.schema, found.covered, clinic.train, 30, Run())
    policies["lookahead"] = Policy(Method(clinic.schema, ahead, ahead.network), "refined")

    # With many classes and few rows, a forest takes the place of each list's boosted trees.
    kinds = rows.with_columns(y=pl.col("y") + pl.col("ward") + (pl.col("age") > 0).cast(pl.String))
    policies["many_classes"] = afa.fit(kinds.drop_nulls("y"), "y", **shared, method="fixed_list")
    numbers = rows.with_columns(y=pl.col("sodium") + pl.col("age") / 2 + few.labels)
    policies["refined_number"] = afa.fit(numbers, "y", **shared, method="refined")

    for name in ("cnn", "resnet18"):
        backbone = network(name, schema := signposts(60).schema)
        for weights in backbone.parameters():  # a short pattern, so that millions of them pack well
            pattern = weights.data.flatten()[:61].repeat(weights.numel() // 61 + 1)
            weights.data = pattern[: weights.numel()].view(weights.shape)
        policies[f"images_{name}"] = Policy(
            Method(schema, FixedOrder([0, 8]), backbone), "fixed_list"
        )
    return policies


def freeze_policies(policies, folder):
    clinic, pictures = toy.clinic(150), signposts(60)
    table_of(clinic, clinic.test[:12]).write_csv(folder / "cases.csv")
    np.savez(folder / "images.npz", pictures.schema.image.unflatten(pictures.test.values)[..., 0])
    for name, policy in policies.items():
        policy.save(folder / "policies" / name)
        cases = folder / ("images.npz" if name.startswith("images") else "cases.csv")
        predict(policy, cases).write_ndjson(folder / "policies" / f"{name}.ndjson")


def freeze_study(folder):
    """Two cells are paid for, and a third is asked for."""
    rows = "".join(f"P{case},{case % 2},,\n" for case in range(8))
    (folder / "study.csv").write_text("patient,ill,fever,cough\n" + rows)
    command = [sys.executable, "-m", "pipeline.cli", "budgeted", "next", "study.csv"]
    options = ["--label", "ill", "--id", "patient", "--learning-budget", "6", "--case-budget", "1"]
    (folder / "prices.csv").write_text("column,price\nfever,1\ncough,1\n")
    subprocess.run([*command, *options, "--prices", "prices.csv"], cwd=folder, check=True)
    rows = rows.replace("P0,0,,", "P0,0,no,").replace("P1,1,,", "P1,1,,yes")
    (folder / "study.csv").write_text("patient,ill,fever,cough\n" + rows)
    subprocess.run(command, cwd=folder, check=True)


def freeze_common(folder):
    freeze_policies(common_policies(), folder)
    freeze_study(folder)
    shutil.copy(Path(__file__).parents[2] / "params.yaml", folder)


def freeze_rarer(folder):
    freeze_policies(rarer_policies(), folder)


def freeze_textured(folder):
    """Patches of 4 px get another stem."""
    images = np.random.default_rng(0).integers(256, size=(60, 8, 12, 3), dtype=np.uint8)
    dataset = dataset_of(ImageLayout(8, 12, 3, 4), images, np.arange(60) % 2, budget=3)
    torch.manual_seed(0)
    backbone = build_backbone(dataset, BackboneSettings(width=16)).eval()
    assert backbone.textures
    policy = Policy(Method(dataset.schema, FixedOrder([4, 0, 2]), backbone), "fixed_list")
    policy.save(folder / "policies/images_textured")
    np.savez(folder / "images.npz", images[-12:])
    predict(policy, folder / "images.npz").write_ndjson(folder / "policies/images_textured.ndjson")


def archive(name, freeze):
    with tempfile.TemporaryDirectory() as scratch:
        freeze(Path(scratch))
        shutil.make_archive(str(Path(__file__).with_name(name)), "xztar", scratch)


if __name__ == "__main__":
    archive(sys.argv[1], freeze_common)
    archive(f"{sys.argv[1]}_rarer", freeze_rarer)
    archive(f"{sys.argv[1]}_hospital", freeze_hospital)
    archive(f"{sys.argv[1]}_textured", freeze_textured)
