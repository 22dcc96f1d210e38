"""The class of every kind of saved part, so that loading never depends on earlier imports."""

from pathlib import Path
from typing import TypeVar

from afa.core.parts import ARRAYS_FILE, STRUCTURE_FILE, Part, decode_part
from afa.core.schema import Schema
from afa.methods.catalog import METHODS

SomePart = TypeVar("SomePart", bound=Part)

# Those that belong to one method are in its folder.
KINDS = {
    "all_at_once": "afa.methods.rounds.fixed:AllAtOnce",
    "by_fold": "afa.methods.cross_fitting:ByFold",
    "calibrated": "afa.methods.calibration:Calibrated",
    "classifier": "afa.models.classifier:Classifier",
    "cross_fitted": "afa.core.method:CrossFitted",
    "curves": "afa.evaluation.curves:Curves",
    "feature_overlap": "afa.methods.rounds.overlap:Overlap",
    "intervals": "afa.core.intervals:Intervals",
    "learned_rounds": "afa.methods.rounds.planner:LearnedRounds",
    "linear_terms": "afa.models.tables.logistic:Terms",
    "list_per_budget": "afa.methods.orders:ListPerBudget",
    "logistic": "afa.models.tables.logistic:Logistic",
    "method": "afa.core.method:Method",
    "normal_scores": "afa.models.scaling:NormalScores",
    "number_model": "afa.models.tables.numbers:NumberModel",
    "order_policy": "afa.methods.orders:FixedOrder",
    "own_method": "afa.methods.own_method.adapter:OwnMethod",
    "own_predictor": "afa.methods.own_predictor.predictor:OwnPredictor",
    "patch_bag": "afa.models.images.patch_bag:PatchBag",
    "patch_transformer": "afa.models.images.patch_transformer:PatchTransformer",
    "presentation": "afa.methods.own_predictor.predictor:Presentation",
    "pretrained_tokens": "afa.models.images.pretrained_tokens:PretrainedTokens",
    "protocol": "afa.protocol.chart:Protocol",
    "resnet": "afa.models.images.resnet:ResNet",
    "round_options": "afa.methods.rounds.options:Options",
    "sensitivity_rule": "afa.core.thresholds:SensitivityRule",
    "small_cnn": "afa.models.images.masked_images:SmallCnn",
    "spread": "afa.models.tables.numbers:Spread",
    "subset_model": "afa.models.tables.subsets:SubsetModel",
    "table_backbone": "afa.models.tables.network:TableNetwork",
    "training_profile": "afa.core.training_profile:TrainingProfile",
    "trees": "afa.models.tables.trees:Trees",
    "worth_its_price": "afa.methods.stopping:WorthItsPrice",
} | {kind: reference for spec in METHODS.values() for kind, reference in spec.kinds.items()}


def load_part(folder: Path, schema: Schema, expected: type[SomePart]) -> SomePart:
    """Read what `save_part` wrote, onto the CPU."""
    structure, arrays = ((folder / file).read_bytes() for file in (STRUCTURE_FILE, ARRAYS_FILE))
    part = decode_part(structure, arrays, schema, KINDS)
    if not isinstance(part, expected):
        raise ValueError(f"{folder} holds a {part.kind}, not a {expected.__name__}")
    return part
