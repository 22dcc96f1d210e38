"""The flow's end of `dvc_process`."""

import json
import re
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from pipeline.system.child import child_command
from pipeline.system.processes import supervised
from pipeline.workspace.workspace import Workspace

Remote = dict[str, Any]  # a remote's section of DVC's config

REPLY = "\0afa-reply "
LINES_OF_REASON = 3
BOOKKEEPING = re.compile(
    r"> exec |(Generating|Updating) lock file |WARNING: 'data/budgeted' is empty"
)


@dataclass(frozen=True)
class Outcome:
    code: int  # 0, or an `Exit`
    ran: bool  # False if it was up to date, or was restored from the cache
    reason: str  # why it failed


class Dvc:
    def __init__(self, process: "subprocess.Popen[str]", remote: Remote | None) -> None:
        self._process = process
        # By stage, the stages that it needs; in an order in which they can run.
        self.graph: dict[str, list[str]] = self._ask(json.dumps(remote), print)[0]

    def reproduce(self, stage: str, show: Callable[[str], object]) -> Outcome:
        code, log = self._ask(stage, show)
        return Outcome(code, f"Running stage '{stage}':" in log, _reason(log))

    def _ask(self, request: str, show: Callable[[str], object]) -> tuple[Any, list[str]]:
        print(request, file=self._process.stdin, flush=True)
        log: list[str] = []
        for line in map(str.rstrip, self._process.stdout or ()):
            if line.startswith(REPLY):
                return json.loads(line.removeprefix(REPLY)), log
            if line and not BOOKKEEPING.match(line):
                log.append(line)
                show(line)
        raise ChildProcessError(f"DVC stopped: {_reason(log) or 'it was killed'}")


@contextmanager
def dvc_session(workspace: Workspace, remote: Remote | None = None) -> Iterator[Dvc]:
    """With a `remote`, stages are looked up there before they run, and pushed afterwards."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    command = child_command("flows.runner.dvc_process")
    with supervised(command, cwd=workspace.root, errors="replace", **pipes) as process:
        yield Dvc(process, remote)
        process.communicate()


def _reason(log: list[str]) -> str:
    """afa's own message, or else the end of a traceback."""
    _, found, message = "\n".join(["", *log]).rpartition("\nafa: ")
    return message if found else "\n".join(log[-LINES_OF_REASON:])
