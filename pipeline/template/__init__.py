"""The files that every workspace gets. They link to the checkout's; a wheel holds copies."""

import hashlib
import shlex
import subprocess
import sys
from pathlib import Path

from configobj import ConfigObj

from pipeline.outputs import write_whole

TEMPLATES = Path(__file__).parent
IGNORED = ("/data/", "/policies/", "/.afa/", "/mlflow.db*", "/mlartifacts/", "/dvc_plots/")
MARK = "# afa updates this file unless you edit it: "


def write_scaffolding(root: Path) -> None:
    """Everything in a new workspace but `params.yaml`. Files that are there already are kept."""
    files = {
        ".dvc/config": "[core]\n    analytics = false\n    check_update = false\n",
        ".dvc/.gitignore": "/config.local\n/tmp\n/cache\n",
        ".dvcignore": "/.venv/\n/.afa/\n/mlartifacts/\n",  # spares DVC the walk through them
        ".dvc/plots/curves.json": _template("curves.json"),
    }
    for name, text in files.items():
        if not (root / name).exists():
            write_whole(root / name, text)
    with (root / ".gitignore").open("a", encoding="utf-8") as ignore:
        ignore.write("\n".join(["", *IGNORED, ""]))
    refresh_scaffolding(root)


def refresh_scaffolding(root: Path) -> None:
    """Follow an upgrade or a move of afa, and a `git init` since the last run."""
    launcher = _template("stage.sh").replace(".venv/bin/python", shlex.quote(sys.executable))
    for name, text in {"dvc.yaml": _template("graph.yaml"), "stage.sh": launcher}.items():
        path = root / name
        present = path.read_text(encoding="utf-8") if path.exists() else None
        unedited = present is None or present == _marked(present.partition("\n")[2])
        if unedited and present != _marked(text):
            write_whole(path, _marked(text))
    _tell_dvc_about_git(root)


def _template(name: str) -> str:
    return (TEMPLATES / name).read_text(encoding="utf-8")


def _marked(text: str) -> str:
    return f"{MARK}{hashlib.sha256(text.encode()).hexdigest()[:12]}\n{text}"


def _tell_dvc_about_git(root: Path) -> None:
    """In the local config, which git ignores, so that a later clone is not affected."""
    path = root / ".dvc" / "config.local"
    config = ConfigObj(str(path), encoding="utf-8", interpolation=False)
    core = config.setdefault("core", {})
    no_scm = str(not _git_can_track(root)).lower()
    if core.get("no_scm", "false") != no_scm:
        core["no_scm"] = no_scm
        write_whole(path, "\n".join(ConfigObj(config.dict()).write()) + "\n")


def _git_can_track(root: Path) -> bool:
    try:
        asked = subprocess.run(["git", "check-ignore", "dvc.yaml"], cwd=root, capture_output=True)
    except FileNotFoundError:
        return False
    return asked.returncode == 1  # 0: ignored; 128: not in a repository
