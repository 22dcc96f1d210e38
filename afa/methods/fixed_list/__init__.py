"""The baseline that buys the same features for everyone."""

from afa.methods.spec import MethodSpec, for_both

FIXED_LIST = MethodSpec(
    name="fixed_list",
    description="The same list for everyone, bought to its end",
    stage="fixed_list",
    needs=("classifier",),
    trainers=for_both(__name__ + ".{}:train_fixed_list"),
    kinds={"model_per_list": f"{__name__}.predictor:ModelPerList"},
    adapts=False,
    stops=False,
)
