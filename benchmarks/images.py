"""The image runs, end to end, on the data in AFA_DATA. They take hours in all.

python -m benchmarks.images [RUN ...] [--keep FOLDER] [-S key=value ...]

With --keep, an interrupted run resumes, and its time goes on counting. CIFAR is read from the
publisher's files, or from folders of images in AFA_DATA/cifar10/train and test.
"""

import argparse
import json
import os
import subprocess
import sys
import tarfile
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import psutil

from benchmarks.fast_shap import print_agreement
from pipeline.workspace.workspace import Workspace

METHODS = ("random", "stage1", "stage2", "gdfs", "fixed_list", "stopped_list", "refined")
AFA = (sys.executable, "-m", "pipeline.cli")
DEEPER = ("effort=2",)  # three layers
VIT = ("classifier.backbone.name=vit",)


@dataclass(frozen=True)
class ImageRun:
    counts: tuple[int, int]  # of the images outside the test split, and in it
    settings: tuple[str, ...] = ()
    minutes: float | None = None  # this and what follows are targets
    gigabytes: float | None = None
    score: float | None = None
    lead: float | None = None  # of `refined` over the list; 0 for a significant one
    stage2_behind: float | None = None  # the saved policy, at most


RUNS = {
    "bloodmnist": ImageRun((13_671, 3421), (), 40, 4, score=92.3, lead=0),
    "fashion_mnist": ImageRun((60_000, 10_000), ("rivals.methods=[gdfs]",), 60, 4, lead=1.5),
    "imagenette": ImageRun((9469, 3925), VIT, 180, 8, score=79),
    "imagenette_few": ImageRun((500, 200), VIT),
    "cifar10": ImageRun((50_000, 10_000), DEEPER, 180, 8, score=72, stage2_behind=3),
    "cifar100": ImageRun((50_000, 10_000), DEEPER, 180, 8, score=44, stage2_behind=3),
    "pneumoniamnist": ImageRun((5232, 624)),
}


def source(name: str, scratch: Path) -> list[str | Path]:
    """For `afa init`."""
    data = Path(os.environ["AFA_DATA"]).resolve()
    if name == "bloodmnist":
        return ["--data", data / name / "bloodmnist_rebuilt.npz", "--name", name]
    if name == "imagenette_few":
        with tarfile.open(data / "imagenette" / "imagenette_subset.tgz") as archive:
            archive.extractall(scratch, filter="data")
        return ["--data", scratch / "imagenette2", "--name", name]
    if name.startswith("cifar") and (data / name / "train").is_dir():
        return ["--data", data / name, "--name", name, "--patch", "4"]
    return ["--dataset", name]


def run_pipeline(root: Path, overrides: list[str]) -> dict[str, float]:
    """The minutes that `afa run` has taken here, and the most memory that its processes held."""
    file = root.with_suffix(".json")
    used = json.loads(file.read_text()) if file.exists() else {"minutes": 0, "gigabytes": 0}
    start = time.monotonic() - 60 * used["minutes"]
    words = [word for setting in overrides for word in ("-S", setting)]
    running = psutil.Popen([*AFA, "run", str(root), *words], stdout=sys.stderr)
    while running.poll() is None:
        with suppress(psutil.NoSuchProcess):
            held = sum(p.memory_info().rss for p in (running, *running.children(recursive=True)))
            used["gigabytes"] = max(used["gigabytes"], held / 2**30)
        file.write_text(json.dumps(used | {"minutes": (time.monotonic() - start) / 60}))
        time.sleep(1)
    if running.returncode:
        sys.exit(running.returncode)
    return json.loads(file.read_text())


def print_run(name: str, metrics: dict, used: dict[str, float]) -> None:
    run, methods = RUNS[name], metrics["methods"]
    scores = {m: 100 * methods[m]["mean_score"] for m in (*METHODS, "all_features") if m in methods}
    print(f"\n| {name} | Measured | Target | Met |\n|---|---|---|---|")

    def row(what: str, measured: str, target: object = None, met: bool = False) -> None:
        verdict = "|" if target is None else f"{target} | {'yes' if met else 'no'}"
        print(f"| {what} | {measured} | {verdict} |")

    for method, score in scores.items():
        row(method, f"{score:.2f}")
    chosen = scores[metrics["chosen"]]
    row(f"Saved: {metrics['chosen']}", f"{chosen:.2f}", run.score, chosen >= (run.score or 0))
    behind, lead = chosen - scores["stage2"], scores["stage2"] - scores["random"]
    row("Saved − stage2", f"{behind:+.2f}", run.stage2_behind, behind <= (run.stage2_behind or 0))
    row("stage2 − random", f"{lead:+.2f}", "above 0", lead > 0)
    for baseline in ("fixed_list", "stopped_list") if "refined" in scores else ():
        key = f"score_vs_{baseline}"
        lead, low, high = (100 * methods["refined"][key + end] for end in ("", "_low", "_high"))
        met = low > 0 and lead >= (run.lead or 0)
        row(f"refined − {baseline}", f"{lead:+.2f} ({low:+.2f} to {high:+.2f})", run.lead, met)
    if {"refined", "gdfs"} <= scores.keys():
        lead = scores["refined"] - scores["gdfs"]
        row("refined − gdfs", f"{lead:+.2f}", "above 0", lead > 0)
    for question, verdict in metrics["verdict"].items():
        row(f"Verdict on {question}", verdict)
    for what, most in (("minutes", run.minutes), ("gigabytes", run.gigabytes)):
        row(what, f"{used[what]:.1f}", most, used[what] <= (most or 0))


def measure(name: str, scratch: Path, overrides: list[str]) -> None:
    run, root = RUNS[name], scratch / name
    if not root.exists():
        subprocess.run([*AFA, "init", root, *source(name, scratch)], check=True, stdout=sys.stderr)
    used = run_pipeline(root, [*run.settings, "budgeted.experiments=[]", *overrides])
    cell = Workspace(root).cells()[0]
    dataset = cell.dataset()
    counts = len(dataset.train) + len(dataset.validation), len(dataset.test)
    print_run(name, json.loads((cell.folder / "metrics.json").read_text(encoding="utf-8")), used)
    if not np.allclose(counts, run.counts, rtol=0.01):  # repeats are left out
        print(f"\nNot comparable: this copy has {counts} images, not {run.counts}.")
    if name == "bloodmnist":
        print_agreement(cell)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", metavar="RUN", nargs="*", default=list(RUNS))
    parser.add_argument("--keep", metavar="FOLDER", type=Path, help="for the workspaces")
    parser.add_argument("-S", dest="overrides", action="append", default=[], help="as for afa run")
    arguments = parser.parse_args()
    if not os.environ.get("AFA_DATA") or not set(arguments.runs) <= set(RUNS):
        parser.error(f"set AFA_DATA, and choose runs from {', '.join(RUNS)}")
    with tempfile.TemporaryDirectory() as temporary:
        for name in arguments.runs:
            measure(name, (arguments.keep or Path(temporary)).resolve(), arguments.overrides)


if __name__ == "__main__":
    main()
