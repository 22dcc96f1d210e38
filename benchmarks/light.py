"""The light install's size, and its memory and time from start to the first answer.

python -m benchmarks.light [POLICY_FOLDER ...] [--environment FOLDER]

Without folders it takes the format 1 samples, one for each method. Without an environment that
has the light install, it makes a fresh one.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

CHECKOUT = Path(__file__).parents[1]
MOST_INSTALLED_MB = 600
MOST_MEMORY_MB = 250
MOST_SECONDS = 1.5
REPEATS = 5


def install(environment: Path) -> Path:
    subprocess.run([sys.executable, "-m", "venv", environment], check=True)
    pip = [str(environment / "bin/pip"), "install", "--constraint", "constraints.txt", "./light"]
    subprocess.run(pip, cwd=CHECKOUT, check=True, stdout=sys.stderr, env=_without_checkout())
    return environment


def installed_megabytes(environment: Path) -> float:
    """The whole environment, with pip and compiled bytecode."""
    return sum(path.lstat().st_size for path in environment.rglob("*")) / 1e6


def sample_policies(folder: Path) -> list[Path]:
    shutil.unpack_archive(CHECKOUT / "tests/interface/format1.tar.xz", folder, filter="data")
    return sorted(p for p in (folder / "policies").iterdir() if p.is_dir() and p.name != "images")


def first_answer(environment: Path, policy: Path) -> tuple[float, float, float]:
    """Seconds, CPU seconds and peak MB of an `afa ask` that names a feature and then decides."""
    start = time.perf_counter()
    process = subprocess.Popen(
        [environment / "bin/afa", "ask", policy],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        env=_without_checkout(),
    )
    assert process.stdin is not None
    with process.stdin:
        process.stdin.write(b":stop\n")
    _, status, usage = os.wait4(process.pid, 0)
    seconds, process.returncode = time.perf_counter() - start, os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, process.args)
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return seconds, usage.ru_utime + usage.ru_stime, peak_bytes / 1e6


def _without_checkout() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}


def _row(target: str, measured: str, met: bool) -> None:
    print(f"| {target} | {measured} | {'yes' if met else 'no'} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("policies", metavar="POLICY_FOLDER", nargs="*", type=Path)
    parser.add_argument("--environment", metavar="FOLDER", type=Path)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        environment = arguments.environment or install(Path(scratch) / "environment")
        size = installed_megabytes(environment)
        print("| Target | Measured | Met |\n|---|---|---|")
        _row(f"Installed, ≤ {MOST_INSTALLED_MB} MB", f"{size:.0f} MB", size <= MOST_INSTALLED_MB)
        for policy in arguments.policies or sample_policies(Path(scratch)):
            runs = [first_answer(environment, policy) for _ in range(REPEATS)]
            seconds, cpu, memory = map(median, zip(*runs, strict=True))
            _row(
                f"`{policy.name}`: first answer in ≤ {MOST_SECONDS} s and ≤ {MOST_MEMORY_MB} MB",
                f"{seconds:.2f} s ({cpu:.2f} s of CPU), {memory:.0f} MB",
                seconds <= MOST_SECONDS and memory <= MOST_MEMORY_MB,
            )


if __name__ == "__main__":
    main()
