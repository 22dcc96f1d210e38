"""Setting up a command's process: for any terminal's encoding, for Ctrl-C, without telemetry."""

import codecs
import io
import os
import signal
import sys
import warnings
from typing import Any


def restart_in_utf8_if_ascii() -> None:
    """ASCII cannot spell an accented file name, argument or answer. UTF-8 contains it.

    Python does the same by itself, but only in the locale named C. Children inherit the mode.
    """
    is_ascii = codecs.lookup(sys.getfilesystemencoding()).name == "ascii"
    if is_ascii and os.environ.get("PYTHONUTF8") != "1":
        os.execve(
            sys.executable, [sys.executable, *sys.orig_argv[1:]], os.environ | {"PYTHONUTF8": "1"}
        )


def set_up_streams() -> None:
    """Plain warnings, lines that come in time, and escapes for letters that the terminal lacks."""
    encoding = os.environ.get("PYTHONIOENCODING", "").partition(":")[0]
    os.environ["PYTHONIOENCODING"] = f"{encoding}:backslashreplace"  # for children
    for stream in (sys.stdin, sys.stdout):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace", line_buffering=True)
    usual = warnings.formatwarning

    def plain(message: Warning | str, category: type[Warning], *place: Any, **more: Any) -> str:
        ours = category.__module__.startswith("afa.")  # for users, who need no file and line
        return f"Warning: {message}\n" if ours else usual(message, category, *place, **more)

    warnings.formatwarning = plain  # type: ignore[assignment]


def let_ctrl_c_end_waits() -> None:
    """Importing polars makes the system resume a wait, for a line or a child, after Ctrl-C.

    It does so once, so it is imported here, before any command could.
    """
    import polars  # noqa: F401

    signal.siginterrupt(signal.SIGINT, True)


def switch_off_telemetry() -> None:
    """Of DVC, MLflow, Prefect and the model hub, here and in children. Call before their import."""
    os.environ.update(
        DO_NOT_TRACK="true",
        DVC_NO_ANALYTICS="true",
        HF_HUB_DISABLE_TELEMETRY="true",
        MLFLOW_DISABLE_TELEMETRY="true",
        PREFECT_SERVER_ANALYTICS_ENABLED="false",
    )
