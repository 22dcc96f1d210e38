"""GDFS as it is saved and run."""

from afa.methods.rivals.pair import NetworkPair


class Gdfs(NetworkPair, kind="gdfs"):
    """The selector's outputs are the logits of its choice."""
