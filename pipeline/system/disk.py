# ruff: noqa: F401
from pipeline.system.failures import (
    MEGABYTE,
    NO_ROOM,
    free_bytes,
    is_out_of_room,
    naming_full_disk,
    no_room_error,
    require_room,
)
