"""What MLflow's pages say of a policy: how to call it, what goes in and out, and the verdict."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from afa.core.layouts import Column
from afa.core.schema import Schema
from afa.reading.cells.possible_values import possible_range, possible_value

MOST_LETTERS = 5000  # of a description, in MLflow's databases
ROOM_FOR_STORE = 500  # of those, for its address
STORE_LINE = re.compile(
    r"^(mlflow\.set_tracking_uri\(.*\n)?(?=model = mlflow\.pyfunc\.load_model)", re.MULTILINE
)
MOST_CATEGORIES = 6
FORMS = {"numeric": "a number", "yes_no": "yes or no", "date": "a date"}
INVENTED_VALUES: dict[str, float | str] = {"numeric": 1.0, "yes_no": "no", "date": "2000-01-01"}
VERDICTS = {"pays": "pays", "unclear": "unclear", "does_not_pay": "does not pay"}
QUESTIONS = {"stopping": "Stopping early", "adapting": "Adapting the order to the case"}


def invented_case(schema: Schema) -> dict[str, float | str]:
    """Made from the columns' kinds and ranges alone, so that it tells nothing of any patient."""
    return {column.name: _invented(column) for column in schema.columns}


def _invented(column: Column) -> float | str:
    if (possible := possible_value(column)) is not None:
        return possible
    return INVENTED_VALUES.get(column.kind) or column.categories[0]


def describe(schema: Schema, uri: str, results: Mapping[str, Any]) -> str:
    """Markdown, from `metrics.json`. Of a table too wide for MLflow, it lists the first columns."""
    shown, most = len(schema.columns), MOST_LETTERS - ROOM_FOR_STORE
    while len(text := _description(schema, uri, results, shown)) > most and shown:
        shown = shown * 3 // 4
    return text[:most]


def with_store(description: str, store: str) -> str:
    """Its example names the store, and so works from any folder."""
    line = f"mlflow.set_tracking_uri({store!r})\n"
    return STORE_LINE.sub(lambda _: line, description, count=1)[:MOST_LETTERS]


def _description(schema: Schema, uri: str, results: Mapping[str, Any], shown: int) -> str:
    verdict, point = results["verdict"], results["operating_point"]
    answers = [f"{question}: **{VERDICTS[verdict[key]]}**." for key, question in QUESTIONS.items()]
    inputs, example = _images(schema) if schema.image else _table(schema, shown)
    stop, outputs = "width", "`prediction`, the `low` and `high` ends of its 90% interval"
    if not schema.numbers:
        stop, outputs = "confidence", f"`decision` ({_some(schema.classes)}), `probability_<class>`"
    limits = f"within a budget of {point['budget']:,.15g}"
    if stop in point:
        limits += f", stopping at a {stop} of {point[stop]:.4g}"
    figures = f"{results['metric']} {point['score']:.3f} for a mean spend of "
    figures += f"{point['mean_spent']:,.2f}"
    if "sensitivity" in point:
        figures += f"; sensitivity for {_code(results['positive'])} {point['sensitivity']:.1%}"
        figures += f", specificity {point['specificity']:.1%}"
    paragraphs = [
        f"Decides {_code(schema.label)} by the method `{results['chosen']}`, {limits}. "
        f"On test cases: {figures}.",
        f"**Caveat.** {schema.caveat}" if schema.caveat else "",
        " ".join(["**Verdict.**", *answers]),
        "**Example,** with invented values. afa must be installed.",
        f"```python\nimport mlflow, {'numpy' if schema.image else 'pandas'}\n\n"
        f"model = mlflow.pyfunc.load_model({uri!r})\n{example}\nmodel.predict(cases)\n```",
        f"The params `budget` and `{stop}` replace those limits; `confidence=1` spends the budget."
        + " `known` lists columns that the chart holds, and so are free; `allow`, those to accept "
        "although they have moved as a whole." * (not schema.image),
        f"**Outputs,** a row per case: `case`, {outputs}, `spent`, and the `features` bought."
        + " A clinician must see a case with `alerts`, whose `decision` may then be empty."
        * (not schema.image),
        inputs,
    ]
    return "\n\n".join(filter(None, paragraphs))


def _table(schema: Schema, shown: int) -> tuple[str, str]:
    lines = [
        "**Inputs,** a row per case, with raw values as in the training table. An empty cell "
        "is a test that cannot be had, and other columns are ignored. They are not under Schema, "
        "since MLflow would then drop columns that are spelled a little differently.",
        "",
        *(f"- {_code(column.name)}: {_form(column)}" for column in schema.columns[:shown]),
    ]
    if shown == len(schema.columns):
        cells = "".join(f"    {n!r}: {value!r},\n" for n, value in invented_case(schema).items())
        return "\n".join(lines), f"cases = pandas.DataFrame([{{\n{cells}}}])"
    lines.append(f"- and {len(schema.columns) - shown:,} more, in `input_example.json`")
    return "\n".join(lines), "cases = model.input_example"


def _images(schema: Schema) -> tuple[str, str]:
    assert schema.image is not None
    shape = f"{schema.image.height}, {schema.image.width}, {schema.image.channels}"
    return (
        f"**Inputs:** an array of whole numbers from 0 to 255, shaped (cases, {shape}), or the "
        "path of an image file, a folder of them or an npz file.",
        f"cases = numpy.zeros((1, {shape}), 'uint8')",
    )


def _form(column: Column) -> str:
    form = FORMS.get(column.kind) or _some(column.categories)
    detail = possible_range(column) or column.unit
    return f"{form}, {_code(detail)}" if detail else form


def _some(names: Sequence[object]) -> str:
    listed = ", ".join(_code(name) for name in names[:MOST_CATEGORIES])
    return listed + ", …" * (len(names) > MOST_CATEGORIES)


def _code(name: object) -> str:
    """A name from a data file must not become a link, a picture or markup."""
    return "`" + " ".join(str(name).replace("`", "'").split()) + "`"
