"""Classification with costly features by deep Q-learning (Janisch et al., AAAI 2019)."""

from afa.methods.spec import MethodSpec

DQN = MethodSpec(
    name="dqn",
    description="Deep Q-learning of what to buy (after Janisch et al.)",
    trainers={"tables": f"{__name__}.training:train_dqn"},
    kinds={"dqn": f"{__name__}.selector:Dqn"},
)
