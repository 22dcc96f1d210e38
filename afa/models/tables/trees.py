"""Gradient-boosted trees, stored as LightGBM text."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from afa.core.parts import Part
from afa.core.tasks import softmax

# LightGBM takes a second to import, which stages that only pass trees along need not pay.
if TYPE_CHECKING:
    import lightgbm

Rows = tuple[np.ndarray, np.ndarray]  # values [cases, columns] and labels [cases]

PATIENCE = 12
MORE_ROUNDS = 1.15  # than held-out cases chose, for a last fit that has a third more cases
# Below this many cells a second thread costs more than it saves.
CELLS_PER_THREAD = 500_000


@dataclass(frozen=True)
class Trees(Part, kind="trees"):
    text: str

    @cached_property
    def booster(self) -> "lightgbm.Booster":
        import lightgbm

        return lightgbm.Booster(model_str=self.text)

    def logits(self, values: np.ndarray) -> np.ndarray:
        return tree_logits(self.booster, values)

    def probabilities(self, values: np.ndarray) -> np.ndarray:
        """[cases, columns] → [cases, classes]."""
        return softmax(self.logits(values), axis=1)

    def by_class(self) -> list["lightgbm.Booster"]:
        """For each output a model of its trees alone, cut out of LightGBM's text format."""
        import lightgbm

        outputs = self.booster.num_model_per_iteration()
        if outputs == 1:
            return [self.booster]
        header, *trees = re.split(
            r"^Tree=\d+\n", self.text.partition("end of trees")[0], flags=re.M
        )
        single = {"num_class": "1", "num_tree_per_iteration": "1", "objective": "regression"}
        pairs = (line.partition("=") for line in header.splitlines() if "tree_sizes=" not in line)
        header = "".join(f"{key}{sign}{single.get(key, value)}\n" for key, sign, value in pairs)
        bodies = (
            "".join(f"Tree={index}\n{tree}" for index, tree in enumerate(trees[output::outputs]))
            for output in range(outputs)
        )
        return [lightgbm.Booster(model_str=f"{header}{body}end of trees\n") for body in bodies]

    @staticmethod
    def of(booster: "lightgbm.Booster") -> "Trees":
        # The list of parameters holds the thread count, which would change the stored bytes.
        text = booster.model_to_string().partition("\nparameters:")[0]
        # No prediction needs a column's least and greatest value, and each is some case's own.
        ranges = " ".join(["none"] * booster.num_feature())
        return Trees(re.sub(r"^feature_infos=.*", f"feature_infos={ranges}", text, flags=re.M))


def tree_logits(booster: "lightgbm.Booster", values: np.ndarray) -> np.ndarray:
    """[cases, columns] → [cases, classes]."""
    threads = 0 if len(values) > 256 else 1
    raw = np.asarray(booster.predict(values, raw_score=True, num_threads=threads))
    return np.stack([-raw / 2, raw / 2], axis=1) if raw.ndim == 1 else raw


def boost(
    train: Rows,
    classes: int | None,
    categorical: np.ndarray,  # [columns] bool
    rounds: int,
    validation: Rows | None = None,
    start: np.ndarray | None = None,  # [cases, classes] logits to improve on
    **overrides: Any,
) -> "lightgbm.Booster":
    """Fit a classifier, or a regression if `classes` is None. `validation` ends it early."""
    import lightgbm

    objective: dict[str, Any] = {"objective": "regression" if classes is None else "binary"}
    if classes and classes > 2:
        objective = {"objective": "multiclass", "num_class": classes}
    parameters = objective | {
        "learning_rate": 0.08,
        "num_leaves": 15,
        "min_data_in_leaf": int(np.clip(len(train[1]) // 20, 2, 15)),
        "min_data_per_group": 10,
        "lambda_l2": 1.0,
        "deterministic": True,
        "force_col_wise": True,
        "num_threads": 0 if train[0].size > CELLS_PER_THREAD else 1,
        "verbosity": -1,
    }
    if start is not None and classes in (2, None):
        start = start[:, 1] - start[:, 0]
    columns = np.flatnonzero(categorical).tolist()
    data = lightgbm.Dataset(*train, categorical_feature=columns, init_score=start)
    return lightgbm.train(
        parameters | overrides,
        data,
        rounds,
        valid_sets=[data.create_valid(*validation)] if validation else None,
        callbacks=[lightgbm.early_stopping(PATIENCE, verbose=False)] if validation else None,
        keep_training_booster=validation is None,
    )
