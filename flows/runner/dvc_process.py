"""DVC, kept open for a flow run: `dvc repro -s STAGE` would take a second to start each time.

It reads the remote as a line of JSON and replies with the graph. Then it reads a stage's name per
line, and replies with the exit code. All else that it prints is the log.
"""

import json
import sys
from functools import partial
from pathlib import Path

from dvc.exceptions import DvcException
from dvc.repo import Repo, lock_repo
from dvc.repo.reproduce import plan_repro
from dvc.stage import Stage
from networkx import transitive_reduction

from flows.cluster.remote import open_repo, pull_run_cache, push_stage
from flows.runner.dvc_session import REPLY
from pipeline.system.failures import Exit, exit_code
from pipeline.workspace.dvc_repair import release_dead_locks, remove_torn_records
from pipeline.workspace.stage_channel import stage_environment

PROGRESS_BARS = {"TQDM_MININTERVAL": "10"}  # each redrawing becomes a line in Prefect's log


class _Stages:
    def __init__(self, repo: Repo, shared: bool) -> None:
        self.repo, self.shared, self.pulled = repo, shared, False
        self.changed: list[Stage] = []
        graph = repo.index.graph
        self.stages = {stage.name: stage for stage in plan_repro(graph)}
        direct = transitive_reduction(graph)  # with every edge, Prefect's picture is a tangle
        self.graph = {name: [need.name for need in direct[s]] for name, s in self.stages.items()}

    def reproduce(self, name: str) -> int:
        # A retry loads the stage afresh, without the hashes that the failed attempt noted.
        stage = self.stages.pop(name, None) or self.repo.stage.get_target(name)
        shared = self.shared and "@" in name  # the stages outside the matrix are local affairs
        if shared and not self.pulled:
            pull_run_cache(self.repo)
            self.pulled = True
        code = self._reproduce(stage, shared)
        if shared and not code:  # at once, so that a killed worker loses only the stage it was in
            push_stage(self.repo, stage)
        return code

    def _reproduce(self, stage: Stage, pull: bool) -> int:
        with stage_environment() as (variables, stage_code):
            try:
                if stage.reproduce(pull=pull, run_env=variables | PROGRESS_BARS):
                    self.changed.append(stage)
            except DvcException as error:
                if code := stage_code():  # the stage has said why
                    return code
                print(error)
                return Exit.FAILED
        return 0

    def write_lock_file(self) -> None:
        """Once, as each writing takes longer with every stage. The run cache covers a crash."""
        if self.changed:
            self.changed[0].dvcfile.dump_stages(self.changed, update_pipeline=False)


def main() -> None:
    remote = json.loads(sys.stdin.readline())
    root = Path.cwd()
    release_dead_locks(root)
    remove_torn_records(root)
    with open_repo(root, remote) as repo, lock_repo(repo):
        stages = _Stages(repo, shared=bool(remote))
        _reply(stages.graph)
        for line in sys.stdin:
            _reply(exit_code(partial(stages.reproduce, line.strip())))
        stages.write_lock_file()


def _reply(value: object) -> None:
    print(f"\n{REPLY}{json.dumps(value)}", flush=True)


if __name__ == "__main__":
    sys.exit(exit_code(main))
