# ruff: noqa: F401
from pipeline.system.outputs import in_turn
