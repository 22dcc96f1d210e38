"""What afa offers, one promise a line.

`python -m tests.interface.surface` adds to `promised.txt` what is offered and shown in the user
docs. It never removes a promise.
"""

import argparse
import contextlib
import dataclasses
import inspect
import json
import re
import tempfile
from pathlib import Path
from typing import Literal, get_args, get_origin
from unittest import mock

import polars as pl
from pydantic import BaseModel

import afa
import afa.batch
import afa.budgeted
import afa.saved
from afa.budgeted.coins.game import OptimalFlips
from afa.budgeted.coins.regret import POLICIES, Regret
from afa.budgeted.learning.learner import STRATEGIES, Learned, OptimalPurchases
from afa.graph import METHODS
from afa.reading.presets.catalog import preset_names
from afa.running.entries import Step
from afa.running.reasons import Move, Reason
from afa.storage.kinds import KINDS
from pipeline import cli
from pipeline.workspace.params import Params
from tests.evaluation.handmade import evaluate, methods, routed
from tests.evaluation.validation.samples import as_table

PROMISED = Path(__file__).with_name("promised.txt")
CHECKOUT = Path(__file__).parents[2]
USER_DOCS = {CHECKOUT / "README.md", *CHECKOUT.glob("docs/*.md")} - {
    CHECKOUT / "docs/architecture.md"
}
ONLY_IN_TRAINING = {
    *["by_fold", "candidate", "classifier", "contrast", "cross_fitted", "cross_fitted_pool"],
    *["oracle", "patch_bag", "random_order", "rankings", "selection", "stability"],
}
POLICY_KINDS = {kind for kind, home in KINDS.items() if home.startswith("afa.")} - ONLY_IN_TRAINING
NAMES = {
    f"{package.__name__}.{name}": getattr(package, name)
    for package in (afa, afa.budgeted)
    for name in package.__all__
}
# Users are handed these, and do not make them.
HANDED_OUT = (afa.Policy, afa.Case, afa.budgeted.Tree)
RESULTS = (Step, Reason, Move, OptimalFlips, Regret, Learned, OptimalPurchases)
# Users make these and pass them on; what else they hold is internal.
INPUTS = {"Joint": (), "Coins": (), "NaiveBayes": ("prior", "likelihoods")}
# The code inside a stored MLflow model calls these.
CALLED_BY_MODELS = (afa.saved.load, afa.batch.predict)


def attributes(kind):
    if kind.__name__ in INPUTS:
        return INPUTS[kind.__name__]
    if dataclasses.is_dataclass(kind):
        return [field.name for field in dataclasses.fields(kind)]
    # scikit-learn adds the `set_…_request` methods, and may change them.
    return [name for name in vars(kind) if not name.startswith(("_", "set_"))]


def parameters(name, function):
    for position, parameter in enumerate(inspect.signature(function).parameters.values()):
        if parameter.name == "self":
            continue
        place = "keyword" if parameter.kind is parameter.KEYWORD_ONLY else position
        need = "required" if parameter.default is parameter.empty else f"= {parameter.default!r}"
        yield f"{name}({parameter.name}) {place} {need}"


def python():
    for name, thing in NAMES.items():
        yield name
        if inspect.isclass(thing) and issubclass(thing, Exception):
            yield f"{name} is a {thing.__base__.__name__}"
        elif thing not in HANDED_OUT:
            yield from parameters(name, thing)
    for kind in (*filter(inspect.isclass, NAMES.values()), *RESULTS):
        for attribute in attributes(kind):
            yield (name := f"{kind.__name__}.{attribute}")
            if inspect.isfunction(method := getattr(kind, attribute, None)):
                yield from parameters(name, method)
    for function in CALLED_BY_MODELS:
        yield from parameters(f"{function.__module__}.{function.__name__}", function)


def parsers():
    """By command, such as `afa budgeted tree`."""
    found = {}
    for name in cli.COMMANDS:
        stop = mock.patch.object(
            argparse.ArgumentParser, "parse_args", autospec=True, side_effect=SystemExit
        )
        with stop as parse, contextlib.suppress(SystemExit):
            cli.main([name])
        found["afa"] = parse.call_args.args[0]
        parser = subcommands(found["afa"])[name]
        found |= {own.prog: own for own in (parser, *subcommands(parser).values())}
    return found


def subcommands(parser):
    actions = (a for a in parser._actions if isinstance(a, argparse._SubParsersAction))
    return next((action.choices for action in actions), {})


def commands():
    for command, parser in parsers().items():
        yield from _arguments(command, parser)


def _arguments(command, parser):
    yield command
    for position, action in enumerate(a for a in parser._actions if not a.option_strings):
        if not isinstance(action, argparse._SubParsersAction):
            need = "required" if action.required else "optional"
            yield f"{command}(argument) {position} {need}"
    for action in parser._actions:
        for flag in set(action.option_strings) - {"-h", "--help"}:
            need = "required" if action.required else "optional"
            yield f"{command}({flag}) takes {1 if action.nargs is None else action.nargs} {need}"
            yield from (f"{command}({flag}) may be {choice}" for choice in action.choices or ())


def params(annotation=Params, key="params"):
    if get_origin(annotation) is Literal:
        yield from (f"{key} may be {value}" for value in get_args(annotation))
    elif inspect.isclass(annotation) and issubclass(annotation, BaseModel):
        for name, field in annotation.model_fields.items():
            yield f"{key}.{name}"
            yield from params(field.annotation, f"{key}.{name}")
    else:
        for inner in get_args(annotation):
            yield from params(inner, key)


def registered():
    registries = {
        "preset": preset_names(),
        "rival": [name for name, spec in METHODS.items() if spec.stage == "rivals"],
        "method": METHODS,
        "strategy": STRATEGIES,
        "coin policy": POLICIES,
        "stored part": POLICY_KINDS,
    }
    return (f"{what} {name}" for what, names in registries.items() for name in names)


def _keys(value, path):
    for key, inner in value.items() if isinstance(value, dict) else ():
        yield f"{path}.{key}"
        yield from _keys(inner, f"{path}.{key}")


def outputs():
    """The columns and keys of the files that users read, from a small handmade run."""
    dataset = routed(100, penalties=((0, 100), (400, 0)))
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        evaluation = evaluate(dataset, folder, confidence=0.99)
        evaluation.write_metrics(folder / "metrics.json")
        evaluation.write_curves(folder / "curves.csv")
        metrics = json.loads((folder / "metrics.json").read_text())
        tables = {
            "traces.parquet": pl.read_parquet(folder / "traces.parquet"),
            "curves.csv": pl.read_csv(folder / "curves.csv"),
        }
    method, table = methods(dataset.schema)["stage2"], as_table(dataset.schema, dataset.test)
    tables["afa predict"] = afa.batch.predict(afa.Policy(method, "stage2"), table)
    for name, frame in tables.items():
        columns = (re.sub(r"(?<=^probability_).*", "<class>", column) for column in frame.columns)
        yield from (f"column {index} of {name}: {c}" for index, c in enumerate(columns))
    metrics["stability"]["chosen"] = {}  # its keys are the data's own features
    yield from _keys(metrics | {"methods": {"*": metrics["methods"]["stage2"]}}, "metrics.json")
    checked = dict(afa.Policy(method, "stage2").evaluate(table, by="route"))
    checked["subgroups"] = {"*": {"*": checked["subgroups"]["route"]["east"]}}
    yield from (
        key for key in _keys(checked, "afa evaluate: metrics.json") if ".columns." not in key
    )


def offered():
    return {*python(), *commands(), *params(), *registered(), *outputs()}


def promised():
    return set(PROMISED.read_text(encoding="utf-8").splitlines())


def documented(lines):
    """Those whose last name the user docs show, and the kinds that stored policies depend on."""
    words = set(re.findall(r"[\w-]+", " ".join(page.read_text("utf-8") for page in USER_DOCS)))

    def is_shown(line):
        subject = line if " may be " in line else line.partition(")")[0]
        return re.findall(r"[\w-]+", subject)[-1] in {*words, "argument"}

    kinds = {f"stored part {kind}" for kind in POLICY_KINDS}
    return {line for line in lines if (line in kinds if "stored part" in line else is_shown(line))}


if __name__ == "__main__":
    lines = promised() | documented(offered())
    PROMISED.write_text("\n".join(sorted(lines)) + "\n", encoding="utf-8")
