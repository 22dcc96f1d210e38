# ruff: noqa: F401
from pipeline.system.processes import (
    HOST,
    LOOPBACK_NAMES,
    UVICORN_OPTIONS,
    bypass_proxy,
    local_address,
    local_server,
    require_free,
)
