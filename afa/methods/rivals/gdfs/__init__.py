"""Greedy dynamic feature selection (Covert et al., ICML 2023)."""

from afa.methods.spec import MethodSpec

GDFS = MethodSpec(
    name="gdfs",
    description="Greedy dynamic feature selection (Covert et al.)",
    trainers={"tables": f"{__name__}.training:train_gdfs"},
    kinds={"gdfs": f"{__name__}.selector:Gdfs"},
)
