"""Giving a workspace its DVC files and its launcher, and keeping them up to date."""

import hashlib
import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

from configobj import ConfigObj

from pipeline.system.disk import naming_full_disk
from pipeline.system.outputs import write_whole
from pipeline.workspace.folders import GRAPH_FILE, LAUNCHER
from pipeline.workspace.params import parse_yaml
from pipeline.workspace.params_file import dump_yaml

TEMPLATES = Path(__file__).parents[1] / "template"
IGNORED = ("/data/", "/policies/", "/.afa/", "/mlflow.db*", "/mlartifacts/", "/dvc_plots/")
DVC_CONFIG = {"core": {"analytics": "false", "check_update": "false"}}
# Followed by the hash of the template that the file was made from. Users' files hold this line,
# so every later release must recognise it.
MARK = "# afa may update this file, unless you delete this line: "
MARK_LINE = re.compile(rf"^{MARK}(\w+)\n", re.MULTILINE)


def update_scaffolding(root: Path) -> None:
    """All but `params.yaml`. Follows an upgrade or a move of afa, and a later `git init`."""
    if not (root / GRAPH_FILE).exists():
        root.mkdir(parents=True, exist_ok=True)
        path = root / ".gitignore"
        with naming_full_disk(path), path.open("a", encoding="utf-8") as ignore:
            ignore.write("\n".join(["", *IGNORED, ""]))
    files = {
        ".dvc/config": config_text(DVC_CONFIG),
        ".dvc/.gitignore": "/config.local\n/tmp\n/cache\n",
        ".dvcignore": "/.venv/\n/.afa/\n/mlartifacts/\n",  # spares DVC the walk through them
        ".dvc/plots/curves.json": _template("curves.json"),
        GRAPH_FILE: _marked(_template("graph.yaml")),
        LAUNCHER: _launcher(),
    }
    for name, text in files.items():
        if not (root / name).exists():
            write_whole(root / name, text)
    update_graph(root)
    present = (root / LAUNCHER).read_text(encoding="utf-8")
    if _is_unedited(present) and present != files[LAUNCHER]:
        write_whole(root / LAUNCHER, files[LAUNCHER])
    _tell_dvc_about_git(root)


def update_graph(root: Path) -> bool:
    """Give `dvc.yaml` this release's stages, beside the user's own. True if a stage changed."""
    path, template = root / GRAPH_FILE, _template("graph.yaml")
    present = path.read_text(encoding="utf-8")
    mark = MARK_LINE.search(present)
    if mark is None or mark[1] == _hash(template):
        return False
    text = template
    if not _is_unedited(present):
        text = _with_additions(template, present)
        write_whole(copy := path.with_name(f"{GRAPH_FILE}.{mark[1]}"), present)
        print(f"{path} now has afa's new stages, and those that you added. The old one is {copy}")
    write_whole(path, f"{MARK}{_hash(template)}\n{text}")
    return parse_yaml(text, GRAPH_FILE)["stages"] != parse_yaml(present, GRAPH_FILE)["stages"]


def config_text(sections: dict[str, dict[str, str]]) -> str:
    return "\n".join(ConfigObj(sections).write()) + "\n"


def _with_additions(template: str, edited: str) -> str:
    graph = parse_yaml(template, GRAPH_FILE, keep_comments=True)
    theirs = json.loads(json.dumps(parse_yaml(edited, GRAPH_FILE), default=str))  # without anchors
    for name, stage in theirs.pop("stages").items():
        if LAUNCHER not in str(stage):  # else it is one that afa no longer has
            graph["stages"].setdefault(name, stage)
    graph.update(theirs)
    return dump_yaml(graph)


def _launcher() -> str:
    return _marked(_template(LAUNCHER).replace(".venv/bin/python", shlex.quote(sys.executable)))


def _template(name: str) -> str:
    return (TEMPLATES / name).read_text(encoding="utf-8")


def _marked(text: str) -> str:
    return f"{MARK}{_hash(text)}\n{text}"


def _is_unedited(text: str) -> bool:
    return text == _marked(text.partition("\n")[2])


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def _tell_dvc_about_git(root: Path) -> None:
    """In the local config, which git ignores, so that a later clone is not affected."""
    path = root / ".dvc" / "config.local"
    config = ConfigObj(str(path), encoding="utf-8", interpolation=False)
    core = config.setdefault("core", {})
    no_scm = str(not _git_can_track(root)).lower()
    if core.get("no_scm", "false") != no_scm:
        core["no_scm"] = no_scm
        write_whole(path, config_text(config.dict()))


def _git_can_track(root: Path) -> bool:
    try:
        asked = subprocess.run(["git", "check-ignore", GRAPH_FILE], cwd=root, capture_output=True)
    except FileNotFoundError:
        return False
    return asked.returncode == 1  # 0: ignored; 128: not in a repository
