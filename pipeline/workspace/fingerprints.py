"""The code that a stage runs, found by following its imports without running them."""

import ast
import pkgutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

from afa import graph
from afa.core.references import module_of
from afa.kinds import KINDS
from afa.methods.own_method import OWN_TRAINER, installed_methods
from afa.methods.spec import RIVALS_STAGE
from pipeline.workspace.digests import file_digest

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
    names = dict.fromkeys([*graph.stages(), *sorted(own - {"training"})])
    return {name: f"pipeline.stages.{name if name in own else 'training'}" for name in names}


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
        own = fingerprint(module, *map(module_of, named))
        reached = {file for step in inputs for file in found[step.stage]}
        loaded = [kind for kind in kinds if not steps or _file_name(kind) in reached]
        found[stage] = (
            fingerprint(module, *map(module_of, named), *loaded)
            if _file_name("afa.kinds") in own
            else own
        )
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


def fingerprint(*modules: str, root: Path = SOURCE_ROOT) -> dict[str, str]:
    """The hash of each source file that `modules` reach, and the version of each library."""
    found: dict[str, str] = {}
    seen, waiting = {*modules}, [*modules]
    while waiting:
        own, imported = _visit(waiting.pop(), root)
        found |= own
        waiting.extend(imported - seen)
        seen |= imported
    return dict(sorted(found.items()))


@cache  # the stages share most of their modules
def _visit(name: str, root: Path) -> tuple[dict[str, str], set[str]]:
    """What `name` adds to a fingerprint, and the names that importing it leads to."""
    package = name.partition(".")[0]
    if package not in PACKAGES:
        return _library_version(package), set()
    if (source := _source_file(name, root)) is None:
        return {}, _homes_of_lazy_name(name, root)
    files = (source, *_resources(source.parent))
    imported = () if name in NOT_FOLLOWED else _imports(source, name)
    parent = name.rpartition(".")[0] or name  # importing a module runs its package first
    return {f.relative_to(root).as_posix(): file_digest(f) for f in files}, {parent, *imported}


def _source_file(module: str, root: Path) -> Path | None:
    """None for a name that is not a module, such as the class in `from module import Class`."""
    path = root.joinpath(*module.split("."))
    # Compared as text, since a file system that ignores case would find policy.py for Policy.
    if not path.parent.is_dir() or not {path.name, f"{path.name}.py"} & _listing(path.parent):
        return None
    return next((f for f in (path / "__init__.py", path.with_suffix(".py")) if f.is_file()), None)


@cache
def _listing(folder: Path) -> set[str]:
    return {entry.name for entry in folder.iterdir()}


def _homes_of_lazy_name(name: str, root: Path) -> set[str]:
    """`from package import Name` runs the module that the package, for type checkers, names."""
    package, _, member = name.rpartition(".")
    source = root.joinpath(*package.split("."), "__init__.py")
    statements = ast.walk(ast.parse(source.read_bytes())) if source.is_file() else ()
    return {
        statement.module
        for statement in statements
        if isinstance(statement, ast.ImportFrom) and statement.module
        if any((alias.asname or alias.name) == member for alias in statement.names)
    }


def _imports(source: Path, module: str) -> Iterator[str]:
    is_package = source.name == "__init__.py"
    # A package's lazy imports count only for the names that are asked of it.
    for statement in _import_statements(source.read_bytes(), lazy_too=not is_package):
        if isinstance(statement, ast.Import):
            yield from (alias.name for alias in statement.names)
            continue
        above = [*module.split("."), *["__init__"] * is_package][: -statement.level]
        base = ".".join([*above, *filter(None, [statement.module])])
        yield base
        yield from (f"{base}.{alias.name}" for alias in statement.names)


def _import_statements(code: bytes, lazy_too: bool) -> list[ast.Import | ast.ImportFrom]:
    statements: list[ast.Import | ast.ImportFrom] = []
    waiting: list[ast.AST] = list(ast.parse(code).body)
    while waiting:
        match statement := waiting.pop():
            case ast.Import() | ast.ImportFrom():
                statements.append(statement)
            case ast.If(test=ast.Name(id="TYPE_CHECKING")):
                waiting.extend(statement.orelse)
            case _ if lazy_too:
                for block in ("body", "orelse", "finalbody", "handlers", "cases"):
                    waiting.extend(getattr(statement, block, []))
    return statements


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
