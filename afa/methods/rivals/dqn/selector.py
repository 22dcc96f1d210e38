"""The Q-learner as it is saved and run."""

from afa.methods.rivals.pair import NetworkPair


class Dqn(NetworkPair, kind="dqn"):
    """The selector's outputs are the features' advantages."""
