"""Giving a workspace its DVC files and its launcher, and keeping them up to date."""

import hashlib
import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

from configobj import ConfigObj
from jinja2 import StrictUndefined, Template

from afa import graph
from pipeline.system.failures import naming_full_disk
from pipeline.system.outputs import write_whole
from pipeline.workspace import DEFAULTS_FILE, GRAPH_FILE, LAUNCHER
from pipeline.workspace.cell import history_file
from pipeline.workspace.params import dump_yaml, parse_yaml, render_defaults

TEMPLATES = Path(__file__).parents[1] / "template"
IGNORED = ("/data/", "/policies/", "/.afa/", "/mlflow.db*", "/mlartifacts/", "/dvc_plots/")
DVC_CONFIG = {"core": {"analytics": "false", "check_update": "false"}}
HYDRA_PLUGIN = ".dvc/hydra_plugins/afa_params.py"
HYDRA_CONFIG = {
    "enabled": "true",
    "config_dir": ".dvc",
    "config_name": "afa",
    "plugins_path": ".dvc",
}
DEFAULTS_HEADER = "# The defaults of the installed afa. To change one, set it in params.yaml.\n"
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
        GRAPH_FILE: _marked(render_graph()),
        LAUNCHER: _launcher(),
    }
    for name, text in files.items():
        if not (root / name).exists():
            write_whole(root / name, text)
    update_graph(root)
    if _is_unedited((root / LAUNCHER).read_text(encoding="utf-8")):
        _write_if_changed(root / LAUNCHER, files[LAUNCHER])
    _write_if_changed(root / DEFAULTS_FILE, render_defaults({}, DEFAULTS_HEADER))
    if MARK_LINE.search((root / GRAPH_FILE).read_text(encoding="utf-8")):
        _open_params_to_experiments(root)
    _tell_dvc_about_git(root)


def render_graph() -> str:
    """`dvc.yaml`, from `afa.graph`."""
    stages = [
        {
            "name": name,
            "deps": list(dict.fromkeys(step.output for step in graph.inputs_of(name))),
            "outs": list(dict.fromkeys([first.output, history_file(first).partition("/")[0]])),
        }
        for name, (first, *_) in graph.stages().items()
    ]
    text = _template("dvc.jinja.yaml")
    template = Template(
        text, trim_blocks=True, keep_trailing_newline=True, undefined=StrictUndefined
    )
    return template.render(stages=stages)


def update_graph(root: Path) -> bool:
    """Give `dvc.yaml` this release's stages, beside the user's own. True if a stage changed."""
    path, template = root / GRAPH_FILE, render_graph()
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
    ours = parse_yaml(template, GRAPH_FILE, keep_comments=True)
    theirs = json.loads(json.dumps(parse_yaml(edited, GRAPH_FILE), default=str))  # without anchors
    for name, stage in theirs.pop("stages").items():
        if LAUNCHER not in str(stage):  # else it is one that afa no longer has
            ours["stages"].setdefault(name, stage)
    ours.update(theirs)
    return dump_yaml(ours)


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


def _write_if_changed(path: Path, text: str) -> None:
    if not path.exists() or path.read_text(encoding="utf-8") != text:
        write_whole(path, text)


def _open_params_to_experiments(root: Path) -> None:
    """A project's own settings for Hydra stay."""
    _write_if_changed(root / HYDRA_PLUGIN, _template("hydra_plugin.py"))
    _write_if_changed((root / HYDRA_PLUGIN).with_name(".gitignore"), "/__pycache__\n")
    config = ConfigObj(str(root / ".dvc" / "config"), encoding="utf-8", interpolation=False)
    if "hydra" not in config:
        config["hydra"] = HYDRA_CONFIG
        config.write()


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


if __name__ == "__main__":
    print(render_graph(), end="")  # the checkout's
