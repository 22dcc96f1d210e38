# ruff: noqa: F401
from pipeline.system.processes import child_command
