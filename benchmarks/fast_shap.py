"""How well FastSHAP explains each image of a finished run of `benchmarks.images`.

It is compared with the shap library's estimate for the same surrogate, and judged by the masked
predictor, which it was not fitted to, on the patches that it ranks first. Validation images only.
"""

import numpy as np
import shap
import torch
from scipy.stats import spearmanr

from afa.core.dataset import Cases
from afa.core.method import Method
from afa.metrics.sweeps import Replay
from afa.models.classifier import Classifier
from afa.models.images.fast_shap import worth
from afa.models.images.masked_images import MaskedImageNetwork
from afa.selectors.rankings import Rankings
from afa.storage.parts import load_part
from pipeline.workspace.cell import Cell

IMAGES, PERMUTATIONS, TOP = 48, 128, 20
TARGET, LEAD = 0.72, 0.10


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
    evaluations = PERMUTATIONS * (2 * patches + 1)
    return explainer(np.ones((1, patches)), max_evals=evaluations, silent=True).values[0]


def agreement(estimate: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Pearson, Spearman and the share of top patches, as means over [images, patches]."""
    return np.mean(
        [
            (
                np.corrcoef(ours, theirs)[0, 1],
                spearmanr(ours, theirs).statistic,
                np.isin(ours.argsort()[-TOP:], theirs.argsort()[-TOP:]).mean(),
            )
            for ours, theirs in zip(estimate, reference, strict=True)
        ],
        axis=0,
    )


def kept_probability(classifier: Classifier, cases: Cases, importance: np.ndarray) -> float:
    """Of the true class, over the budgets, when each case's most important patches are kept."""
    schema = classifier.backbone.schema
    replay = Replay((-importance).argsort(axis=1)[:, : schema.most_steps])
    trace = Method(schema, replay, classifier.backbone).run(Cases.unlabelled(cases.values))
    return float(trace.probabilities[np.arange(len(cases)), 1:, cases.labels].mean())


def print_agreement(cell: Cell) -> None:
    dataset, rankings = cell.dataset(), Rankings.load(cell.folder / "rankings.parquet")
    classifier = load_part(cell.folder / "classifier", dataset.schema, Classifier)
    surrogate, cases = classifier.explained, dataset.validation.sample(IMAGES, 1)
    assert isinstance(surrogate, MaskedImageNetwork)
    mean_map = rankings.importance[np.isin(rankings.ids, dataset.train.ids)].mean(axis=0)

    def estimates(cases: Cases) -> dict[str, np.ndarray]:
        own = rankings.importance[np.isin(rankings.ids, cases.ids)]
        return {"FastSHAP": own, "Its mean map": np.tile(mean_map, (len(cases), 1))}

    def reference(seed: int) -> np.ndarray:
        pairs = zip(cases.values, cases.labels.tolist(), strict=True)
        return np.abs([permutation_shap(surrogate, *pair, seed) for pair in pairs])

    torch.set_num_threads(1)  # shap's batches are too small to share
    theirs, rows = reference(0), estimates(cases) | {"shap with another seed": reference(1)}
    found = {name: agreement(estimate, theirs) for name, estimate in rows.items()}
    print(f"\n| Against shap, {len(cases)} images | Pearson | Spearman | Top {TOP} shared |")
    print("|---|---|---|---|")
    for name, figures in found.items():
        print("| {} | {:.3f} | {:.3f} | {:.0%} |".format(name, *figures))
    own, mean = found["FastSHAP"][0], found["Its mean map"][0]
    met = "met" if own >= TARGET and own - mean >= LEAD else "missed"
    print(f"\nPearson ≥ {TARGET}, and ≥ {LEAD} above the mean map: {met}")

    held_out = dataset.validation.sample(2000, 0)
    noise = np.random.default_rng(0).random((len(held_out), len(mean_map)))
    print("\n| Patches kept | True class's probability |\n|---|---|")
    for name, importance in (estimates(held_out) | {"Random": noise}).items():
        print(f"| {name} | {kept_probability(classifier, held_out, importance):.3f} |")
