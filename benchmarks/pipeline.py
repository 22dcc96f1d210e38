"""The default run from a new workspace, `dvc repro` with nothing to do, and `afa --help`."""

import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

CHECKOUT = Path(__file__).parents[1]
BIN = Path(sys.executable).parent
REPEATS = 5


def run_with_times(workspace: Path) -> tuple[float, dict[str, float]]:
    """Seconds in all, and from each stage's start to the next one's."""
    starts = {"": time.perf_counter()}
    command: list[str | Path] = [BIN / "afa", "run", workspace]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as run:
        for line in run.stdout or ():
            print(line, end="", file=sys.stderr)
            if line.startswith("Running stage"):
                starts[line.split("'")[1]] = time.perf_counter()
    if run.returncode:
        raise SystemExit(run.returncode)
    ends = [*list(starts.values())[1:], time.perf_counter()]
    stages = {name: end - start for (name, start), end in zip(starts.items(), ends, strict=True)}
    return sum(stages.values()), {name: seconds for name, seconds in stages.items() if name}


def median_seconds(workspace: Path, program: str, *words: str) -> float:
    times = []
    for _ in range(REPEATS):
        start = time.perf_counter()
        subprocess.run([BIN / program, *words], cwd=workspace, check=True, capture_output=True)
        times.append(time.perf_counter() - start)
    return median(times)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        workspace = Path(folder)
        shutil.copy(CHECKOUT / "params.yaml", workspace)
        shutil.copytree(CHECKOUT / "examples/clinic", workspace / "examples/clinic")
        total, stages = run_with_times(workspace)
        rows = [
            ("The default run", 150, total),
            ("`dvc repro` with nothing changed", 3, median_seconds(workspace, "dvc", "repro")),
            ("`afa --help`", 0.5, median_seconds(workspace, "afa", "--help")),
        ]
    print("| | Target | Measured | Met |\n|---|---|---|---|")
    for name, target, measured in rows:
        met = "yes" if measured <= target else "no"
        print(f"| {name} | ≤ {target} s | {measured:.3g} s | {met} |")
    print("\n| Stage | Seconds |\n|---|---|")
    for name, seconds in stages.items():
        print(f"| {name} | {seconds:.1f} |")


if __name__ == "__main__":
    main()
