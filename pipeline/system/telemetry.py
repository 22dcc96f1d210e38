# ruff: noqa: F401
from pipeline.system.terminal import switch_off_telemetry
