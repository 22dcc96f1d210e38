"""Installed as `sitecustomize`: stops a stage at an exact moment, as FAULT describes.

FAULT is `stage,path,count,action`. The moment is the `count`th time that the stage opens or renames
a file whose path contains `path`. The action is a signal for the process group, or `kill-run`,
`kill-dvc` or `terminate-run` for one process.
"""

import atexit
import gc
import os
import signal
import sys
import time

# As in `pipeline.stage`, here for the many short processes of DVC, MLflow and Prefect.
gc.set_threshold(20_000)
atexit.register(gc.freeze)


def inject_fault(event, arguments):
    if event not in ("open", "os.rename") or path not in str(arguments[0]):
        return
    seen.append(event)
    if len(seen) != int(count):
        return
    if action.startswith("SIG"):
        os.killpg(0, getattr(signal, action))
    else:
        target = os.getppid() if action == "kill-dvc" else int(os.environ["AFA_SUPERVISOR"])
        os.kill(target, signal.SIGTERM if action == "terminate-run" else signal.SIGKILL)
    time.sleep(600)  # the stage must be stopped, not merely finish


if "FAULT" in os.environ and "DVC_STAGE" in os.environ:
    stage, path, count, action = os.environ["FAULT"].split(",")
    seen = []
    if os.environ["DVC_STAGE"].partition("@")[0] == stage:
        sys.addaudithook(inject_fault)
