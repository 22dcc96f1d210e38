"""Real processes, at terminals that differ from the developer's."""

import os
import signal
import subprocess
import sys
import time

import psutil
import pytest

AFA = [sys.executable, "-m", "pipeline.cli"]
ASCII = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}


def afa(*words, variables, typed=b""):
    result = subprocess.run(
        [*AFA, *words], env=os.environ | variables, input=typed, capture_output=True
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_ctrl_c_ends_ask_at_its_prompt(released):
    with subprocess.Popen(
        [*AFA, "ask", released / "policies/stage2"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        said = b""
        while not said.endswith(b"): "):
            said += (more := process.stdout.read1())
            assert more, said
        while psutil.Process(process.pid).status() != psutil.STATUS_SLEEPING:
            time.sleep(0.01)
        process.send_signal(signal.SIGINT)
        assert process.wait(20) == 130


@pytest.mark.parametrize(
    ("variables", "shown"),
    [(ASCII, "é病".encode()), ({"PYTHONIOENCODING": "latin-1"}, b"\xe9\\u75c5")],
)
def test_a_narrow_locale_takes_any_file_argument_and_category(tmp_path, variables, shown):
    rows = [f"{row % 50},{('é病', 'écho')[row % 3 > 0]},{row % 2}\n" for row in range(60)]
    (table := tmp_path / "données.csv").write_text("âge,site,état\n" + "".join(rows), "utf-8")
    said = afa("init", tmp_path / "étude", "--data", table, "--label", "état", variables=variables)
    assert shown in said
    assert "données.csv" in (tmp_path / "étude/params.yaml").read_text("utf-8")


def test_ask_survives_bytes_that_are_no_text(released):
    variables = {"PYTHONIOENCODING": "ascii"}
    said = afa("ask", released / "policies/stage2", variables=variables, typed=b"\xff\n:stop\n")
    assert b"Not recorded" in said and b"Decision" in said
