"""The approximate acquisition conditioned oracle (Valancius et al., ICML 2024)."""

from afa.methods.spec import MethodSpec

AACO = MethodSpec(
    name="aaco",
    description="Imitates a search for sets of features among similar cases (Valancius et al.)",
    trainers={"tables": f"{__name__}.training:train_aaco"},
    kinds={"aaco": f"{__name__}.selector:Aaco"},
)
