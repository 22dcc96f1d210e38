"""Writes the stored samples of a new format: python -m tests.interface.freeze NAME

A released format's samples are never made again.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
import torch

from afa.batch import predict
from afa.core.method import Method
from afa.graph import run_steps
from afa.methods.calibration import calibrate
from afa.methods.catalog import METHODS
from afa.methods.finishing import finish
from afa.methods.refine.gain_policy import GainPolicy
from afa.methods.refine.tables import Refining
from afa.models.training import Run
from afa.policy import Policy
from tests import toy
from tests.pictures import network, signposts
from tests.toy import settings

BRIEF = {"max_updates": 8}
RIVALS = {"methods": ["exact_tree", "gdfs", "dime"], "width": 8}
TINY = settings(
    toy.TINY | {"rivals": RIVALS | dict.fromkeys(["pretraining", "gdfs", "dime"], BRIEF)}
)


def table_methods(dataset):
    trained = run_steps(dataset, TINY, Run())
    methods = {n: trained[n] for n in METHODS if n in trained and not METHODS[n].control}
    inputs = trained["classifier"], methods["fixed_list"], TINY.refine
    methods["refined"] = Refining(dataset, *inputs, Run()).candidates()[-1]  # it looks ahead
    del methods["stage1"]
    # The networks are barely trained: a stopping rule would let them buy nothing.
    finished = {name: calibrate(method, dataset.validation) for name, method in methods.items()}
    return finished | {"refined": finish(methods["refined"], dataset, 0)}


def freeze_policies(folder):
    clinic, pictures = toy.clinic(150), signposts(60)
    names = [column.name for column in clinic.schema.columns]
    table = pl.DataFrame(clinic.test.values[:12].round(2), names, nan_to_null=True).fill_nan(None)
    table.with_columns(pl.col("ward").replace_strict([0, 1, 2], list("abc"))).write_csv(
        folder / "cases.csv"
    )
    np.savez(folder / "images.npz", pictures.schema.image.unflatten(pictures.test.values)[..., 0])
    backbone = network("patch_transformer", pictures.schema)
    gain = Method(pictures.schema, GainPolicy(pictures.schema, backbone, [0, 8]).eval(), backbone)
    # Some layers start at zero, and the policy would only follow its list. Three values pack well.
    for weights in gain.selector.parameters():
        weights.data = torch.randint_like(weights, -1, 2) / 2
    for name, method in (table_methods(clinic) | {"images": gain}).items():
        policy = Policy(method, name)
        policy.save(folder / "policies" / name)
        cases = folder / ("images.npz" if name == "images" else "cases.csv")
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


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        freeze_policies(Path(scratch))
        freeze_study(Path(scratch))
        shutil.copy(Path(__file__).parents[2] / "params.yaml", scratch)
        shutil.make_archive(str(Path(__file__).with_name(sys.argv[1])), "xztar", scratch)
