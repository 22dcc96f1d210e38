"""Optional methods to compare with."""
