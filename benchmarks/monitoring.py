"""Repair at a new site, and alarms in years in which nothing changes.

python -m benchmarks.monitoring [heart_sites] [physionet2012] [alarms] [--years 100] [--work DIR]

It reads both data sets from $AFA_DATA. A stay of physionet2012 (sets A and B) is the last result of
each test in its first day, and an empty cell is unavailable. Training is cut down to `REDUCED`,
and to 2,500 rows.
"""

import argparse
import lzma
import os
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

import afa
from afa.policy import method_of
from afa.reading.presets.catalog import TABLE_PRESETS
from afa.running.monitoring import Period, alarms, drift, evidence
from afa.running.validating import read_labelled
from benchmarks.cells import print_table, verdict

EXAMPLE = Path(__file__).parents[1] / "examples" / "physionet2012"
REDUCED = {
    "classifier": {"held_out_cases": 0, "tables": {"max_updates": 300}},
    "fixed_list": {"candidates": 1, "max_cases": 1500},
    "refine": {"effort": 0.1, "max_cases": 1500, "tables": {"max_updates": 50}},
    "evaluate": {"max_cases": 600},
}
RATIOS = 0.85, 1.15
TRAINED, REFERENCE, MONTH, YEARS_PER_REFERENCE = 2500, 500, 300, 10
CHANGES = {
    "Creatinine in µmol/L": pl.col("Creatinine") * 88.4,
    "Temperature in °F": pl.col("Temp") * 1.8 + 32,
    "Magnesium in mmol/L": pl.col("Mg") * 0.411,
    "Lactate empty": pl.lit(None).alias("Lactate"),
    "Lactate absent": None,
}


def heart_sites(data: Path) -> tuple[pl.DataFrame, dict[str, Any]]:
    preset, frames = TABLE_PRESETS["heart"], []
    for file in sorted((data / "heart_sites").glob("processed.*.data")):
        columns = dict.fromkeys(preset.header, pl.Float64)
        frame = pl.read_csv(file, has_header=False, schema=columns, null_values="?")
        frames.append(frame.with_columns(site=pl.lit(file.suffixes[0][1:])))
    table = pl.concat(frames).with_columns(
        pl.col("chol", "trestbps").replace(0, None), y=(pl.col("disease") > 0).cast(int)
    )
    prices = pl.DataFrame(
        list(preset.prices), ["column", "price", "group", "group_fee"], orient="row"
    )
    penalties = pl.DataFrame({"true": [0, 1], "decided": [1, 0], "penalty": [1000, 2000]})
    return table.drop("disease"), {"prices": prices, "penalties": penalties}


def physionet2012(data: Path) -> tuple[pl.DataFrame, dict[str, Any]]:
    folder, prices = data / "physionet2012", pl.read_csv(EXAMPLE / "prices.csv")
    prices = prices.filter(~pl.col("column").is_in(["ICUType", "MechVent"])).select(
        "column", "price", "panel"
    )
    sets = (lzma.decompress((folder / f"set-{s}.csv.xz").read_bytes()) for s in "ab")
    results = pl.concat(pl.read_csv(text, infer_schema=False) for text in sets)
    results = results.with_columns(pl.col("Value").cast(float), pl.col("RecordID").cast(int))
    first_day = results.filter(
        pl.col("Time") < "24:00", pl.col("Value") >= 0, pl.col("Parameter") != "RecordID"
    )
    stays = first_day.pivot(
        "Parameter", index="RecordID", values="Value", aggregate_function="last"
    )
    outcomes = pl.concat(pl.read_csv(folder / f"Outcomes-{s}.txt") for s in "ab")
    units = {1: "coronary", 2: "cardiac surgery", 3: "medical", 4: "surgical"}
    table = stays.join(outcomes, on="RecordID", maintain_order="left").select(
        *prices["column"], site=pl.col("ICUType").replace_strict(units), y="In-hospital_death"
    )
    return table, {"prices": prices, "penalties": EXAMPLE / "penalties.csv"}


def trained(folder: Path, table: pl.DataFrame, options: dict[str, Any]) -> afa.Policy:
    if not folder.exists():
        options = options | {"empty": "unavailable", "method": "refined", "params": REDUCED}
        table = table.sample(min(len(table), TRAINED), seed=0).drop("site")
        afa.fit(table, "y", positive=1, verbose=False, **options).save(folder)
    return afa.load(folder)


def repairs(
    name: str, table: pl.DataFrame, options: dict[str, Any], work: Path, halvings: int
) -> None:
    rows = []
    for site in table["site"].unique(maintain_order=True):
        old = trained(work / f"{name} {site}", table.filter(pl.col("site") != site), options)
        own, found = table.filter(site=site).drop("site"), []
        for seed in range(halvings):
            shuffled = own.sample(fraction=1, shuffle=True, seed=seed)
            half, other = shuffled[: len(own) // 2], shuffled[len(own) // 2 :]
            # A site that records a test otherwise is what is to be repaired.
            new = old.recalibrate(half, allow=own.columns, verbose=False)
            found.append([one.evaluate(other, allow=own.columns) for one in (old, new)])

        def means(key: str, found: list[Any] = found) -> np.ndarray:
            return np.mean([[one[key]["value"] for one in pair] for pair in found], axis=0)

        ratios = [after["observed_to_expected"] for _, after in found]
        values = [ratio["value"] for ratio in ratios]
        within = [RATIOS[0] <= value <= RATIOS[1] for value in values]
        met = [ok or r["low"] <= 1 <= r["high"] for ok, r in zip(within, ratios, strict=True)]
        rows.append(
            [
                site,
                f"{len(half):,}",
                "{:.2f} → {:.2f}".format(*means("observed_to_expected")),
                f"{min(values):.2f} to {max(values):.2f}",
                f"{sum(within)}, {sum(met)} of {halvings}: {verdict(all(met))}",
                "{:.1f} → {:.1f}".format(*means("mean_spend")),
                "{:.0f} → {:.0f}".format(*means("mean_cost")),
            ]
        )
    header = ["Held out", "Rows", "Observed to expected", "Range", "In 0.85–1.15, or in noise"]
    print_table(f"Recalibrating on {name}", [*header, "Spend", "Price plus penalty"], rows)


def alarmed(policy: afa.Policy, months: list[pl.DataFrame]) -> list[list[str]]:
    """As the flow `monitor` judges them, without its reports."""
    method, periods = method_of(policy), []
    for month in months:
        try:
            table = read_labelled(method, month)
            periods.append(
                Period({}, drift(method, table, 12), evidence(method, table, table.cases))
            )
        except afa.InputError as error:
            periods.append(Period(faults=[str(error)]))
    return alarms(periods, 12)


def false_alarms(table: pl.DataFrame, options: dict[str, Any], work: Path, years: int) -> None:
    """The first reference is the training table. The others are small, from recalibrating."""
    table = table.sample(fraction=1, shuffle=True, seed=0)
    first = trained(work / "alarms", table[:TRAINED], options | {"sensitivity": 0.9})
    policy, pool, false, caught = first, table[TRAINED:].drop("site"), [], []
    for year in range(years):
        if year and not year % YEARS_PER_REFERENCE:
            pool = table[TRAINED:].drop("site").sample(fraction=1, shuffle=True, seed=year)
            policy, pool = first.recalibrate(pool[:REFERENCE], verbose=False), pool[REFERENCE:]
        months = list(pool.sample(12 * MONTH, shuffle=True, seed=year).iter_slices(MONTH))
        false.append([text for found in alarmed(policy, months) for text in found][:1])
        if not year % YEARS_PER_REFERENCE:
            changed = [
                months[0].drop("Lactate") if change is None else months[0].with_columns(change)
                for change in CHANGES.values()
            ]
            caught.append([bool(alarmed(policy, [month])[0]) for month in changed])
    count = sum(map(bool, false))
    rows = [["Nothing, for a year", f"{count} of {years}", verdict(count <= 0.05 * years)]]
    for change, found in zip(CHANGES, np.array(caught).T, strict=True):
        rows.append(
            [f"{change}, for a month", f"{found.sum()} of {len(found)}", verdict(found.all())]
        )
    print_table(f"Alarms, with {MONTH} stays a month", ["Changed", "With an alarm", "Target"], rows)
    print(*(f"\nFalse alarm: {found[0]}" for found in false if found))


def main() -> None:
    parser, tables = argparse.ArgumentParser(description=__doc__), (heart_sites, physionet2012)
    parser.add_argument("parts", nargs="*", default=[*(t.__name__ for t in tables), "alarms"])
    parser.add_argument("--halvings", type=int, default=5, help="of each site's rows")
    parser.add_argument("--years", type=int, default=100)
    parser.add_argument("--work", type=Path, help="keeps the trained policies for another run")
    arguments = parser.parse_args()
    if "AFA_DATA" not in os.environ:
        parser.error("set AFA_DATA to the folder that holds heart_sites/ and physionet2012/")
    data = Path(os.environ["AFA_DATA"])
    with tempfile.TemporaryDirectory() as scratch:
        work = arguments.work or Path(scratch)
        for read in tables:
            if read.__name__ in arguments.parts:
                repairs(read.__name__, *read(data), work, arguments.halvings)
        if "alarms" in arguments.parts:
            false_alarms(*physionet2012(data), work, arguments.years)


if __name__ == "__main__":
    main()
