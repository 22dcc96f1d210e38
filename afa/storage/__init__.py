"""Saved parts, the folder of a policy, and the upgrade of earlier formats."""
