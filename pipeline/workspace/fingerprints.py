"""The code that a stage runs, found by following its imports without running them."""

import ast
import pkgutil
import sys
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

import grimp

from afa import graph
from afa.core.step import RIVALS_STAGE, module_of
from afa.graph import OWN_TRAINER, installed_methods
from afa.storage.kinds import KINDS
from pipeline.workspace.workspace import digest_of, file_digest

SOURCE_ROOT = Path(__file__).parents[2]
PACKAGES = ("afa", "pipeline")
# These import every stage's settings or types, only to hand a stage its own. Following them would
# make each stage depend on all code. A stage's fingerprint holds its settings' values instead.
NOT_FOLLOWED = (
    "pipeline.workspace.cell",
    "pipeline.workspace.params",
    "pipeline.workspace.workspace",
)
DISTRIBUTIONS = {"PIL": "pillow", "ruamel": "ruamel.yaml", "sklearn": "scikit-learn"}


def stage_modules() -> dict[str, str]:
    """By stage; those of `afa.graph` in its order."""
    own = {module.name for module in pkgutil.iter_modules([str(SOURCE_ROOT / "pipeline/stages")])}
    names = dict.fromkeys([*graph.stages(), *sorted(own - {"graph_stage"})])
    return {name: f"pipeline.stages.{name if name in own else 'graph_stage'}" for name in names}


def stage_fingerprints(*left_out: str) -> dict[str, dict[str, str]]:
    """By stage.

    A stage also runs code that is named and not imported: its steps' trainers, and the classes of
    the parts that it loads. Those can only be of the kinds that the stages before it reach.
    """
    kinds = {module_of(reference) for reference in KINDS.values()}
    found: dict[str, dict[str, str]] = {}
    for stage, module in stage_modules().items():
        steps = graph.stages().get(stage, [])
        inputs = graph.inputs_of(stage) if steps else []
        named = [reference for step in steps for reference in step.trainers.values()]
        named += [OWN_TRAINER] * (stage == RIVALS_STAGE)  # whether or not any is installed
        named += [step.stored_as for step in (*steps, *inputs) if step.stored_as]
        modules = [module, *map(module_of, named)]
        reached = {file for step in inputs for file in found[step.stage]}
        loaded = [kind for kind in kinds if not steps or _file_name(kind) in reached]
        loads_parts = _file_name("afa.storage.kinds") in fingerprint(*modules)
        found[stage] = fingerprint(*modules, *(loaded if loads_parts else ()))
    return {stage: code for stage, code in found.items() if stage not in left_out}


def installed_fingerprints(names: Iterable[str]) -> dict[str, str]:
    """The source of the packages that these methods come from, as their authors will edit it."""
    found = {}
    for entry in filter(None, map(installed_methods().get, names)):
        spec = find_spec(package := entry.module.partition(".")[0])
        folders = spec and spec.submodule_search_locations
        if spec and spec.origin and not folders:
            found[package] = file_digest(Path(spec.origin))
        for folder in map(Path, folders or ()):
            files = sorted(folder.rglob("*.py"))
            found |= {f.relative_to(folder.parent).as_posix(): file_digest(f) for f in files}
    return found


def _file_name(module: str) -> str:
    return module.replace(".", "/") + ".py"


def fingerprint(*modules: str) -> dict[str, str]:
    """The hash of each source file that `modules` reach, and the version of each library."""
    found: dict[str, str] = {}
    seen, waiting = {*modules}, [*modules]
    while waiting:
        own, imported = _visit(waiting.pop())
        found |= own
        waiting.extend(imported - seen)
        seen |= imported
    return dict(sorted(found.items()))


@cache
def _imports() -> grimp.ImportGraph:
    return grimp.build_graph(
        *PACKAGES,
        include_external_packages=True,
        exclude_type_checking_imports=True,
        cache_dir=None,
    )


@cache  # the stages share most of their modules
def _visit(module: str) -> tuple[dict[str, str], set[str]]:
    """What `module` adds to a fingerprint, and the modules that importing it runs."""
    if module.partition(".")[0] not in PACKAGES:
        return _library_version(module), set()
    path = SOURCE_ROOT.joinpath(*module.split("."))
    source = next(filter(Path.is_file, (path / "__init__.py", path.with_suffix(".py"))))
    files = (source, *_resources(source.parent))
    imported = _imports().find_modules_directly_imported_by(module)
    if module in NOT_FOLLOWED:
        imported = set()
    package = module.rpartition(".")[0] or module
    return {f.relative_to(SOURCE_ROOT).as_posix(): _digest(f) for f in files}, {package, *imported}


def _digest(file: Path) -> str:
    """Stages share files of settings, so a default counts only by its value, for its own stage."""
    if file.name != "settings.py":
        return file_digest(file)
    code = file.read_text(encoding="utf-8")
    classes = [node for node in ast.parse(code).body if isinstance(node, ast.ClassDef)]
    fields = [node for owner in classes for node in owner.body if isinstance(node, ast.AnnAssign)]
    left_out = {n for field in fields for n in range(field.lineno, (field.end_lineno or 0) + 1)}
    return digest_of([line for n, line in enumerate(code.split("\n"), 1) if n not in left_out])


@cache
def _resources(package: Path) -> list[Path]:
    """Templates and the like count for every module of the package that holds them."""
    files = []
    for entry in package.iterdir():
        if entry.name.startswith((".", "__")) or (entry / "__init__.py").exists():
            continue
        files += [f for f in (entry, *entry.rglob("*")) if f.suffix in (".html", ".css", ".js")]
    return files


@cache
def _library_version(package: str) -> dict[str, str]:
    name = DISTRIBUTIONS.get(package, package)
    if package not in sys.stdlib_module_names:
        with suppress(metadata.PackageNotFoundError):  # an optional one, such as pandas
            return {name: metadata.version(name).partition("+")[0]}  # CPU and CUDA builds alike
    return {}
