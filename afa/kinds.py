"""The class of every kind of saved part, so that loading never depends on earlier imports."""

from pathlib import Path
from typing import TypeVar

from afa.core.parts import ARRAYS_FILE, STRUCTURE_FILE, Part, decode_part
from afa.core.schema import Schema

SomePart = TypeVar("SomePart", bound=Part)

KINDS = {
    "aaco": "afa.selectors.rivals.saved:Aaco",
    "absence": "afa.models.tables.columns:Absence",
    "all_at_once": "afa.methods.rounds.fixed:AllAtOnce",
    "by_fold": "afa.methods.cross_fitting:ByFold",
    "calibrated": "afa.methods.calibration:Calibrated",
    "classifier": "afa.models.classifier:Classifier",
    "covered_columns": "afa.models.tables.columns:CoveredColumns",
    "cross_fitted": "afa.core.method:CrossFitted",
    "cross_fitted_pool": "afa.models.tables.ensemble:CrossFittedPool",
    "curves": "afa.evaluation.curves:Curves",
    "decision_transformer": "afa.selectors.transformer:DecisionTransformer",
    "dime": "afa.selectors.rivals.saved:Dime",
    "dqn": "afa.selectors.rivals.saved:Dqn",
    "eddi": "afa.selectors.rivals.saved:Eddi",
    "exact_tree": "afa.budgeted.trees.exact_tree:ExactTree",
    "feature_overlap": "afa.methods.rounds.overlap:Overlap",
    "forest_mixture": "afa.models.tables.mixture:Forest",
    "gate": "afa.models.tables.gates:Gate",
    "gaussian_classes": "afa.models.tables.gaussian:Gaussian",
    "gdfs": "afa.selectors.rivals.saved:Gdfs",
    "intervals": "afa.core.intervals:Intervals",
    "known_network": "afa.models.tables.network:KnownNetwork",
    "learned_rounds": "afa.methods.rounds.planner:LearnedRounds",
    "linear_terms": "afa.models.tables.subsets:Terms",
    "list_per_budget": "afa.methods.orders:ListPerBudget",
    "logistic": "afa.models.tables.subsets:Logistic",
    "masked_trees": "afa.models.tables.ensemble:MaskedTrees",
    "method": "afa.core.method:Method",
    "model_per_list": "afa.models.tables.subsets:ModelPerList",
    "normal_scores": "afa.models.scaling:NormalScores",
    "number_model": "afa.models.tables.subsets:NumberModel",
    "order_policy": "afa.methods.orders:FixedOrder",
    "own_method": "afa.selectors.own_method:OwnMethod",
    "own_predictor": "afa.models.tables.own_predictor:OwnPredictor",
    "pair_lookahead": "afa.selectors.information_gain.selector:PairLookahead",
    "patch_bag": "afa.models.images.masked_images:PatchBag",
    "patch_gain_policy": "afa.selectors.information_gain.patches:GainPolicy",
    "patch_transformer": "afa.models.images.patch_transformer:PatchTransformer",
    "planner": "afa.selectors.information_gain.selector:InformationGain",
    "pool": "afa.models.tables.ensemble:Pool",
    "presentation": "afa.models.tables.own_predictor:Presentation",
    "pretrained_tokens": "afa.models.images.vision_transformer:PretrainedTokens",
    "protocol": "afa.protocol.chart:Protocol",
    "resnet": "afa.models.images.masked_images:ResNet",
    "round_options": "afa.methods.rounds.options:Options",
    "sensitivity_rule": "afa.core.thresholds:SensitivityRule",
    "small_cnn": "afa.models.images.masked_images:SmallCnn",
    "spread": "afa.models.tables.objectives:Spread",
    "subset_model": "afa.models.tables.subsets:SubsetModel",
    "table_backbone": "afa.models.tables.network:TableNetwork",
    "training_profile": "afa.core.training_profile:TrainingProfile",
    "trees": "afa.models.tables.trees:Trees",
    "worth_its_price": "afa.methods.stopping:WorthItsPrice",
}


def load_part(folder: Path, schema: Schema, expected: type[SomePart]) -> SomePart:
    """Read what `save_part` wrote, onto the CPU."""
    structure, arrays = ((folder / file).read_bytes() for file in (STRUCTURE_FILE, ARRAYS_FILE))
    part = decode_part(structure, arrays, schema, KINDS)
    if not isinstance(part, expected):
        raise ValueError(f"{folder} holds a {part.kind}, not a {expected.__name__}")
    return part
