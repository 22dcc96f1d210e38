"""The DVC commands that a flow gives, with their failures as afa's errors."""

import re
from dataclasses import dataclass
from pathlib import Path

import networkx
from prefect.logging import get_logger

from afa.core.errors import InputError
from pipeline.system.failures import Exit, TemporaryError
from pipeline.workspace.running import Outcome, Show, require_written, run_dvc

Remote = dict[str, str]  # a remote's section of DVC's config
Graph = dict[str, list[str]]  # by stage, those that it needs; in an order in which they can run

BAD_CONFIG = 251  # DVC's exit status
MISSING_PLUGIN = "to be installed"
LINES_OF_REASON = 3
NOT_SHOWN = re.compile(
    r"> exec |(Generating|Updating) lock file |WARNING: 'data/budgeted' is empty|Use `dvc push`"
    r"|Data and pipelines are up to date|Having any troubles|ERROR: .*, exited with "
    r"|ERROR: failed to transfer '.*\.tmp'"  # another machine was still writing it
)
QUOTED = re.compile(r'"(.+?)"')


class StageError(ChildProcessError):
    """A stage or DVC failed, for a reason that a retry would not remove."""


@dataclass(frozen=True)
class Dvc:
    """`remote` is the one in the config of `root`, if stages or files pass through it."""

    root: Path
    remote: Remote | None = None

    @property
    def url(self) -> str | None:
        return self.remote["url"] if self.remote else None

    def graph(self) -> Graph:
        graph = networkx.DiGraph()
        for line in self.run("dag", "--dot").splitlines():
            if line.startswith('"'):
                networkx.add_path(graph, QUOTED.findall(line))
        position = {name: number for number, name in enumerate(graph)}
        order = networkx.lexicographical_topological_sort(graph, position.get)
        direct = networkx.transitive_reduction(graph)  # every edge would crowd Prefect's picture
        return {name: list(direct.predecessors(name)) for name in order}

    def reproduce(self, stage: str, show: Show) -> bool:
        """True if it had to run, as neither the cache nor the remote held its outputs."""
        arguments = ("repro", "--single-item", stage)
        if self.shares(stage):
            log = self.transfer(*arguments, "--pull", show=show)
        else:
            log = self.run(*arguments, show=show)
        return f"Running stage '{stage}':" in log

    def shares(self, stage: str) -> bool:
        """The stages outside the matrix, such as the report, are each machine's own."""
        return self.remote is not None and "@" in stage

    def push_stages(self, *stages: str) -> None:
        self.transfer("push", "--run-cache", *stages)

    def run(self, *arguments: str, show: Show | None = None) -> str:
        """Returns the log."""
        outcome = self._outcome(arguments, show)
        if outcome.status:
            raise StageError(_reason(outcome))
        return outcome.log

    def transfer(self, *arguments: str, show: Show | None = None) -> str:
        """As `run`, for a command that uses the remote."""
        outcome = self._outcome(arguments, show)
        if outcome.status:
            lasting = outcome.status == BAD_CONFIG or MISSING_PLUGIN in outcome.log
            message = f"cannot use the DVC remote {self.url}: {_reason(outcome)}"
            raise InputError(message) if lasting else TemporaryError(message)
        return outcome.log

    def _outcome(self, arguments: tuple[str, ...], show: Show | None) -> Outcome:
        """Raises the failures of a stage and of this machine's disk."""
        shown = show or get_logger(__name__).debug
        outcome = run_dvc(self.root, *arguments, show=lambda s: NOT_SHOWN.match(s) or shown(s))
        if arguments[0] != "push":  # there it is the remote that is full
            require_written(self.root, outcome)
        if outcome.stage_code == Exit.INTERRUPTED:
            raise KeyboardInterrupt
        if outcome.stage_code:
            error = TemporaryError if outcome.stage_code == Exit.TEMPORARY else StageError
            raise error(_reason(outcome))
        if outcome.status < 0:
            raise StageError("DVC was killed")
        return outcome


def _reason(outcome: Outcome) -> str:
    """afa's own message, or else the end of a traceback or of DVC's errors."""
    lines = [line for line in outcome.log.splitlines() if not NOT_SHOWN.match(line)]
    _, found, message = "\n".join(["", *lines]).rpartition("\nafa: ")
    return message if found else "\n".join(lines[-LINES_OF_REASON:])
