"""The image runs, end to end, on the copies in AFA_DATA.

python -m benchmarks.images [RUN ...] [--keep FOLDER] [-S key=value ...]

bloodmnist has the targets and the default settings; pneumoniamnist, cifar10, cifar100 and
imagenette have short schedules. With --keep, finished stages are not run again.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tarfile
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import shap
import torch
from scipy.stats import spearmanr

from afa.evaluation.scoring import mean_score
from afa.kinds import load_part
from afa.methods.finishing import finish
from afa.methods.ranking.fast_shap import worth
from afa.methods.ranking.rankings import Rankings
from afa.methods.ranking.sequences import Sequences
from afa.methods.ranking.stage1 import train_stage1
from afa.models.classifier import Classifier
from afa.models.images.masked_images import MaskedImageNetwork
from pipeline.workspace.cell import Cell
from pipeline.workspace.workspace import Workspace

METHODS = ("random", "stage1", "stage2", "fixed_list", "refined", "all_features")
SCHEDULES = (
    "classifier.images",
    "rank.fast_shap",
    "stage1.images",
    "stage2.images",
    "fixed_list.images",
    "refine.images",
)
SHAP_IMAGES, SHAP_PERMUTATIONS, TOP = 12, 128, 20


@dataclass(frozen=True)
class ImageRun:
    caveat: str
    source: tuple[str, ...]  # for afa init; {data} is AFA_DATA
    updates: int | None = None  # of every network; None for the defaults
    overrides: tuple[str, ...] = ()

    def settings(self) -> list[str]:
        schedules = SCHEDULES if self.updates else ()
        short = [f"{schedule}.max_updates={self.updates}" for schedule in schedules]
        return [*short, *self.overrides, "budgeted.experiments=[]"]


RUNS = {
    "bloodmnist": ImageRun(
        "rebuilt copy; not the official split",
        ("--data", "{data}/bloodmnist/bloodmnist_rebuilt.npz", "--name", "bloodmnist"),
    ),
    "pneumoniamnist": ImageRun(
        "official file; AUROC", ("--dataset", "pneumoniamnist"), 150, ("fixed_list.max_cases=1500",)
    ),
    "cifar10": ImageRun(
        "subset",
        ("--data", "{data}/cifar10/cifar10_subset.npz", "--name", "cifar10", "--patch", "4"),
        150,
        ("fixed_list.max_cases=1500",),
    ),
    "cifar100": ImageRun(
        "subset; ResNet-18; budget 2",
        ("--data", "{data}/cifar100/cifar100_subset.npz", "--name", "cifar100", "--patch", "4"),
        20,
        (
            "classifier.backbone.name=resnet18",
            "datasets.cifar100.budget=2",
            "sequences.opening=0",
            "fixed_list.max_cases=64",
        ),
    ),
    "imagenette": ImageRun(
        "subset", ("--data", "{scratch}/imagenette2", "--name", "imagenette"), 60
    ),
}


def afa_command(*words: str | Path) -> None:
    command = [sys.executable, "-m", "pipeline.cli", *map(str, words)]
    subprocess.run(command, check=True, stdout=sys.stderr)


def run_pipeline(name: str, scratch: Path, overrides: list[str]) -> tuple[Cell, float, float]:
    """The finished cell, and the minutes of wall and processor time that `afa run` took."""
    run, root, data = RUNS[name], scratch / name, Path(os.environ["AFA_DATA"]).resolve()
    if not root.exists():
        if name == "imagenette":
            with tarfile.open(data / name / "imagenette_subset.tgz") as archive:
                archive.extractall(scratch, filter="data")
        afa_command("init", root, *(word.format(data=data, scratch=scratch) for word in run.source))
    start, settings = os.times(), [*run.settings(), *overrides]
    afa_command("run", root, *(word for setting in settings for word in ("-S", setting)))
    _, _, user, system, wall = np.subtract(os.times(), start) / 60
    return Workspace(root).cells()[0], wall, user + system


def scores_of(cell: Cell) -> dict[str, float]:
    methods = json.loads((cell.folder / "metrics.json").read_text(encoding="utf-8"))["methods"]
    return {name: 100 * methods.get(name, {}).get("mean_score", np.nan) for name in METHODS}


def longer_stage1(cell: Cell) -> float:
    """The paper's ablation: stage 1 alone, trained 25% longer."""
    dataset, settings = cell.dataset(), cell.params.stage1
    longer = {key: round(1.25 * getattr(settings.images, key)) for key in ("epochs", "max_updates")}
    settings = settings.model_copy(update={"images": settings.images.model_copy(update=longer)})
    classifier = load_part(cell.folder / "classifier", dataset.schema, Classifier)
    sequences = Sequences.load(cell.folder / "sequences")
    method = train_stage1(dataset, classifier, sequences, settings, cell.run)
    return 100 * mean_score(finish(method, dataset, cell.seed), dataset.test)


@torch.no_grad()
def permutation_shap(
    surrogate: MaskedImageNetwork, values: np.ndarray, label: int, seed: int
) -> np.ndarray:
    """The shap library's estimate for one image, of the game that FastSHAP learns: [patches]."""
    image, patches = torch.tensor(values).float()[None], surrogate.layout.patches

    def game(masks: np.ndarray) -> np.ndarray:
        embeddings = surrogate.embed_masks(image, torch.tensor(masks > 0)[None])
        return worth(surrogate, embeddings, torch.tensor([label]))[0].double().numpy()

    explainer = shap.PermutationExplainer(game, np.zeros((1, patches)), seed=seed)
    evaluations = SHAP_PERMUTATIONS * (2 * patches + 1)
    return explainer(np.ones((1, patches)), max_evals=evaluations, silent=True).values[0]


def print_shap_agreement(cell: Cell) -> None:
    dataset, rankings = cell.dataset(), Rankings.load(cell.folder / "rankings.parquet")
    surrogate = load_part(cell.folder / "classifier", dataset.schema, Classifier).explained
    assert isinstance(surrogate, MaskedImageNetwork)
    cases = dataset.validation.sample(SHAP_IMAGES, 0)
    pairs = list(zip(cases.values, cases.labels.tolist(), strict=True))
    reference, again = (
        np.abs([permutation_shap(surrogate, *pair, seed) for pair in pairs]) for seed in (0, 1)
    )
    training = np.isin(rankings.ids, dataset.train.ids)
    mean_map = rankings.importance[training].mean(axis=0)
    estimates = {
        "FastSHAP": rankings.importance[np.isin(rankings.ids, cases.ids)],
        "FastSHAP's mean map, the same for all": np.tile(mean_map, (len(cases), 1)),
        "shap with another seed": again,
    }
    print(f"\n| Against shap, {len(cases)} images | Pearson | Spearman | Top {TOP} shared |")
    print("|---|---|---|---|")
    for name, estimate in estimates.items():
        agreement = [
            (
                np.corrcoef(ours, theirs)[0, 1],
                spearmanr(ours, theirs).statistic,
                np.isin(ours.argsort()[-TOP:], theirs.argsort()[-TOP:]).mean(),
            )
            for ours, theirs in zip(estimate, reference, strict=True)
        ]
        print("| {} | {:.2f} | {:.2f} | {:.0%} |".format(name, *np.mean(agreement, axis=0)))


def print_targets(cell: Cell, minutes: float, gigabytes: float) -> None:
    scores, ablation = scores_of(cell), longer_stage1(cell)
    stage2, fixed, refined = (scores[name] for name in ("stage2", "fixed_list", "refined"))
    metrics = json.loads((cell.folder / "metrics.json").read_text(encoding="utf-8"))
    rows = [
        ("stage2 ≥ 86", f"{stage2:.2f}", stage2 >= 86),
        ("stage2 above stage1", f"stage1: {scores['stage1']:.2f}", stage2 > scores["stage1"]),
        ("stage2 above a 25% longer stage 1", f"{ablation:.2f}", stage2 > ablation),
        ("fixed_list ≥ 89", f"{fixed:.2f}", fixed >= 89),
        ("≤ 60 minutes", f"{minutes:.1f}", minutes <= 60),
        ("≤ 4 GB in any stage", f"{gigabytes:.1f}", gigabytes <= 4),
    ]
    if figures := metrics["methods"].get("refined"):
        low, high = (100 * figures[f"score_vs_fixed_list_{end}"] for end in ("low", "high"))
        rows.append(("refined ≥ 91.0", f"{refined:.2f}", refined >= 91))
        rows.append(("refined − fixed_list above 0", f"{low:+.2f} to {high:+.2f}", low > 0))
    print(f"\n| BloodMNIST ({RUNS['bloodmnist'].caveat}) | Measured | Met |\n|---|---|---|")
    for target, measured, met in rows:
        print(f"| {target} | {measured} | {'yes' if met else 'no'} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", metavar="RUN", nargs="*", default=list(RUNS))
    parser.add_argument("--keep", metavar="FOLDER", type=Path, help="for the workspaces")
    parser.add_argument("-S", dest="overrides", action="append", default=[], help="as for afa run")
    arguments = parser.parse_args()
    if not os.environ.get("AFA_DATA") or not set(arguments.runs) <= set(RUNS):
        parser.error(f"set AFA_DATA, and choose runs from {', '.join(RUNS)}")
    with tempfile.TemporaryDirectory() as temporary:
        scratch, blood = (arguments.keep or Path(temporary)).resolve(), None
        print(f"| Run | Updates | {' | '.join(METHODS)} | Minutes | CPU-minutes |")
        print("|---" * (len(METHODS) + 4) + "|")
        for name in sorted(arguments.runs, key=list(RUNS).index):
            cell, wall, cpu = run_pipeline(name, scratch, arguments.overrides)
            scores = " | ".join(f"{score:.2f}" for score in scores_of(cell).values())
            title = f"{name} ({RUNS[name].caveat}) | {RUNS[name].updates or 'default'}"
            print(f"| {title} | {scores} | {wall:.1f} | {cpu:.1f} |", flush=True)
            if name == "bloodmnist":  # it runs first, so the peak so far is its own
                blood = cell, wall, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 2**20
        if blood:
            print_targets(*blood)
            print_shap_agreement(blood[0])


if __name__ == "__main__":
    main()
