"""Greedy dynamic feature selection (Covert et al., ICML 2023)."""

from afa.methods.spec import MethodSpec

GDFS = MethodSpec(
    name="gdfs",
    description="Greedy dynamic feature selection (Covert et al.)",
    needs=("classifier",),
    unread={"tables": ("classifier",)},
    trainers={
        "tables": f"{__name__}.training:train_gdfs",
        "images": f"{__name__}.images:train_gdfs",
    },
    kinds={"gdfs": f"{__name__}.selector:Gdfs"},
)
