"""Write a small, invented clinic: patients.csv, prices.csv and penalties.csv.

Patients arrive short of breath. The cheap questions say little about who must be admitted, but
they say which organ to suspect, and so which dear test is worth ordering.
"""

import argparse
from pathlib import Path

import numpy as np
import polars as pl

PATIENTS = 3000

PRICES = """\
column,price,panel,group,group_fee,empty
age,0,,,,
complaint,2,,,,
smoker,1,,,,unavailable
temperature,1,,,,
white_cells,9,blood count,blood draw,6,
haemoglobin,9,blood count,blood draw,6,
crp,14,,blood draw,6,unavailable
troponin,45,,blood draw,6,
chest_ct,120,,,,unavailable
"""

PENALTIES = """\
true,decided,penalty
admit,discharge,2000
discharge,admit,800
"""


def make_patients(count: int, seed: int) -> pl.DataFrame:
    rng = np.random.default_rng(seed)

    def noise(spread: float) -> np.ndarray:
        return rng.normal(0, spread, count)

    def with_gaps(values: np.ndarray, share: float) -> pl.Series:
        return pl.Series(values).scatter(np.flatnonzero(rng.random(count) < share), None)

    organ = rng.integers(3, size=count)  # 0 heart, 1 lungs, 2 infection
    age = np.clip(60 + noise(15), 18, 95)
    admit = rng.random(count) < 0.35 + (age - 60) / 300
    heart, lungs, infection = (admit & (organ == number) for number in range(3))

    misleading = rng.random(count) < 0.04
    complaint = np.where(misleading, rng.integers(3, size=count), organ)
    shadow = rng.random(count) < np.where(lungs, 0.96, 0.02)
    return pl.DataFrame(
        {
            "age": age.astype(int),
            "complaint": np.array(["chest pain", "cough", "chills"])[complaint],
            "smoker": with_gaps(
                np.where(rng.random(count) < np.where(organ == 1, 0.7, 0.2), "yes", "no"), 0.05
            ),
            "temperature": (36.8 + 1.4 * (organ == 2) + noise(0.4)).round(1),
            "white_cells": (7.5 * np.exp(0.45 * infection + noise(0.2))).round(1),
            "haemoglobin": (13.8 - 0.6 * infection + noise(1.2)).round(1),
            "crp": with_gaps((6 * np.exp(2.2 * infection + noise(0.6))).round(1), 0.03),
            "troponin": (7 * np.exp(2.2 * heart + noise(0.5))).round(1),
            "chest_ct": with_gaps(np.where(shadow, "shadow", "clear"), 0.03),
            "outcome": np.where(admit, "admit", "discharge"),
        }
    )


def write_example(folder: Path, seed: int = 0) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    make_patients(PATIENTS, seed).write_csv(folder / "patients.csv")
    (folder / "prices.csv").write_text(PRICES, encoding="utf-8")
    (folder / "penalties.csv").write_text(PENALTIES, encoding="utf-8")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=Path(), help="default: here")
    parser.add_argument("--seed", type=int, default=0, help="another gives other patients")
    write_example(**vars(parser.parse_args()))
