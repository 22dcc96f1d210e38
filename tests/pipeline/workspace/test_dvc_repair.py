import json
import os
import subprocess
import sys

import pytest

from pipeline.workspace.running import release_dead_locks


@pytest.mark.parametrize("also_a_live_reader", [False, True])
def test_the_lock_of_a_killed_but_unreaped_dvc_is_released(tmp_path, also_a_live_reader):
    lock = tmp_path / ".dvc/tmp/rwlock"
    lock.parent.mkdir(parents=True)
    with subprocess.Popen([sys.executable, "-c", ""]) as zombie:
        os.waitid(os.P_PID, zombie.pid, os.WEXITED | os.WNOWAIT)
        readers = {"b": [{"pid": os.getpid(), "cmd": "dvc"}]} if also_a_live_reader else {}
        lock.write_text(
            json.dumps({"write": {"a": {"pid": zombie.pid, "cmd": "dvc"}}, "read": readers})
        )
        release_dead_locks(tmp_path)
    assert lock.exists() == also_a_live_reader
