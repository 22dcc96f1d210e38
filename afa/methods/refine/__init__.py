"""afa's own learner, for the least loss per money spent."""

from afa.methods.spec import MethodSpec, for_both

REFINED = MethodSpec(
    name="refined",
    description="Buys the most information per price, with a predictor refitted to its purchases",
    stage="refine",
    needs=("classifier", "fixed_list"),
    trainers=for_both(__name__ + ".{}:refine"),
    enabled=lambda settings: settings.enabled,
    kinds={
        "absence": f"{__name__}.absence:Absence",
        "gate": "afa.models.tables.gates:Gate",
        "known_network": f"{__name__}.network:KnownNetwork",
        "covered_columns": f"{__name__}.columns:CoveredColumns",
        "cross_fitted_pool": f"{__name__}.ensemble:CrossFittedPool",
        "forest_mixture": f"{__name__}.forest:Forest",
        "gaussian_classes": f"{__name__}.gaussian:Gaussian",
        "masked_trees": f"{__name__}.ensemble:MaskedTrees",
        "pair_lookahead": f"{__name__}.lookahead:PairLookahead",
        "patch_gain_policy": f"{__name__}.gain_policy:GainPolicy",
        "planner": f"{__name__}.planner:Planner",
        "pool": f"{__name__}.ensemble:Pool",
    },
)
