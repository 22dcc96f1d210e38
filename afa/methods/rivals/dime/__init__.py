"""Discriminative mutual information estimation (Gadgil et al., ICLR 2024)."""

from afa.methods.spec import MethodSpec

DIME = MethodSpec(
    name="dime",
    description="Buys the most estimated information per price (Gadgil et al.)",
    trainers={"tables": f"{__name__}.training:train_dime"},
    kinds={"dime": f"{__name__}.selector:Dime"},
)
