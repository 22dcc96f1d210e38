"""Efficient dynamic discovery of high-value information (Ma et al., ICML 2019)."""

from afa.methods.spec import MethodSpec

EDDI = MethodSpec(
    name="eddi",
    description="Buys the most information per price under a partial VAE (Ma et al.)",
    trainers={"tables": f"{__name__}.training:train_eddi"},
    kinds={"eddi": f"{__name__}.selector:Eddi"},
)
