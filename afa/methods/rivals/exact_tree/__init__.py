"""Greiner's optimal tree under a hard budget."""

from afa.methods.spec import MethodSpec

EXACT_TREE = MethodSpec(
    name="exact_tree",
    description="The optimal tree for the binned training and validation cases",
    trainers={"tables": f"{__name__}.training:train"},
    kinds={
        "exact_tree": "afa.budgeted.trees.exact_tree:ExactTree",
        "grown_tree": "afa.budgeted.trees.grown_tree:GrownTree",
    },
    finished=True,
)
