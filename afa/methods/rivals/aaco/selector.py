"""AACO as it is saved and run."""

from afa.methods.rivals.pair import NetworkPair


class Aaco(NetworkPair, kind="aaco"):
    """The selector is the oracle's clone, so no training case is saved."""
