"""The words and formats that every part of a run's report shares."""

import re
from dataclasses import replace
from itertools import groupby

from afa.choosing.selection import FIXED_LIST, FIXED_PANEL, FLOWCHART, STOPPED_LIST, TWO_STEP_LIST
from afa.metrics.behaviour import CommonPath
from afa.metrics.flags import named, named_class
from afa.metrics.formats import PERCENT, Format, duration_format, formats_for, name_of, title_of
from afa.metrics.measure import Figures
from afa.metrics.results import Evaluation, Row
from pipeline.report.baselines import against

MOST_NAMED = 20
BARE_CLASS = re.compile(r"[\d.-]+|yes|no|true|false|.", re.IGNORECASE)  # means nothing by itself
PER_THOUSAND = Format(0, scale=1000)
TITLES = {
    FIXED_LIST: "Fixed list",
    STOPPED_LIST: "Stopped list",
    FIXED_PANEL: "Fixed panel",
    TWO_STEP_LIST: "Fixed two-step list",
    FLOWCHART: "Flowchart",
}


class Wording:
    def __init__(self, evaluation: Evaluation) -> None:
        self.evaluation, self.policy = evaluation, evaluation.policy
        self.schema = schema = evaluation.problem
        self.by_cost = evaluation.aim == "cost"
        self.orders_nothing = evaluation.untested.cases == evaluation.test_cases
        self.for_sale = [one for one in schema.features if one.price + one.group_fee]
        self.free = [one.name for one in schema.features if not one.price + one.group_fee]

        self.metric, self.metric_title = name_of(schema.metric), title_of(schema.metric)
        self.thing, self.things = ("patch", "patches") if schema.image else ("test", "tests")
        test = evaluation.cohorts["test"]
        repeated = (test.groups or test.cases) < test.cases  # a patient has several rows
        self.case = "image" if schema.image else "case" if repeated else "patient"
        self.cases = f"{self.case}s"
        self.nothing = f"{'only the mandatory' if schema.always else 'no'} {self.things}"
        self.spend = "Spend" if schema.priced else self.things.capitalize()
        self.unit = "" if schema.priced else f" {self.things}"  # after an amount
        self.classes = [
            named_class(schema, index) if BARE_CLASS.fullmatch(str(name)) else named(name)
            for index, name in enumerate(schema.classes)
        ]
        self.positive = self.classes[schema.positive_class] if schema.is_binary else ""

        self.formats = formats = formats_for(schema.budget, schema.numbers)
        self.score, self.money = formats[schema.metric], formats["mean_spend"]
        self.mean_score = replace(self.score, digits=self.score.digits + 1)
        self.error = formats["error"]  # a share of the cases, or in the unit of a number
        self.baselines = against(evaluation.baselines, formats, evaluation.support)

    @property
    def policy_name(self) -> str:
        things, case = self.things, self.case
        return {
            FIXED_LIST: f"one fixed list of {things} for every {case}",
            STOPPED_LIST: f"one list of {things}, stopped once enough is known",
            FIXED_PANEL: f"one set of {things} for every {case}, ordered at once",
            TWO_STEP_LIST: f"one set of {things} for every {case}, and a second if in doubt",
            FLOWCHART: "a flowchart that fits one page",
        }.get(self.evaluation.chosen, f"a policy that picks {things} {case} by {case}")

    def columns(self, figures: Figures) -> list[tuple[str, str, str, Format]]:
        """Of a table of rows like these: each one's key, heading, unit and format."""
        each, of_many = f"per {self.case}", f"per 1,000 {self.cases}"
        found = [("mean_spend", self.spend, each, self.money)]
        if minutes := figures.get("minutes"):
            found.append(("minutes", "Time", "to a decision", duration_format(minutes.value)))
        if self.schema.numbers:
            found += [
                ("mae", "Mean error", "MAE", self.error),
                ("rmse", "RMSE", "", self.error),
                ("mean_width", "Width", "of the 90% interval", self.error),
                ("coverage", "Within it", "", PERCENT),
            ]
        elif self.positive:
            found += [
                ("missed", "Missed", of_many, PER_THOUSAND),
                ("false_alarms", "False alarms", of_many, PER_THOUSAND),
                ("sensitivity", "Sensitivity", "", PERCENT),
                ("specificity", "Specificity", "", PERCENT),
            ]
        else:
            found.append(("error", "Wrong decisions", of_many, PER_THOUSAND))
        if self.schema.has_penalties:
            return [*found, ("mean_cost", "Price plus penalty", each, self.money)]
        return [*found, (self.schema.metric, self.metric_title, "", self.score)]

    def stop(self, level: float) -> str:
        if self.schema.numbers:
            return f"an interval of width {level:,.15g}"
        return f"{100 * level:g}% confidence"

    def limits(self, row: Row) -> str:
        stop = "" if row.level is None else f", stopping at {self.stop(row.level)}"
        return f"a cap of {row.budget:,.15g}{stop}"


def listed(names: list[str], most: int = MOST_NAMED) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def in_rounds(path: CommonPath) -> list[list[str]]:
    """A path without rounds is one list."""
    steps = zip(path.rounds or [1] * len(path.features), path.features, strict=True)
    return [[name for _, name in same] for _, same in groupby(steps, key=lambda step: step[0])]
