"""The report of a run."""

from dataclasses import dataclass, field
from functools import cached_property
from importlib import metadata
from statistics import mean, stdev

from matplotlib.figure import Figure

from afa.choosing.selection import EVERYTHING
from afa.graph import METHODS
from afa.metrics.results import Evaluation
from pipeline.report import fill, plots
from pipeline.report.colours import COLOURS
from pipeline.report.evidence import Evidence
from pipeline.report.paper import Paper
from pipeline.report.wording import in_rounds

Captioned = list[tuple[str, Figure]]
CONTROLS = [*(name for name, spec in METHODS.items() if spec.control), EVERYTHING]
NOTES = {name: spec.description for name, spec in METHODS.items()}
NOTES[EVERYTHING] = "Ordering everything, whatever the budget"
CAVEATS = {name: spec.caveat for name, spec in METHODS.items()}


@dataclass(frozen=True)
class Chapter:
    """One data set. Its first seed is shown in detail."""

    name: str
    seeds: dict[int, Evaluation]
    pictures: Captioned = field(default_factory=list)
    paper: Paper | None = None
    source: str = ""  # the data's file or preset
    data_id: str = ""  # the start of the split data's hash, as in dvc.lock and MLflow
    policy_id: str = ""

    @property
    def seed(self) -> int:
        return next(iter(self.seeds))

    @property
    def evaluation(self) -> Evaluation:
        return self.seeds[self.seed]

    @cached_property
    def words(self) -> dict[int, Evidence]:
        return {seed: Evidence(evaluation) for seed, evaluation in self.seeds.items()}

    def scores(self, method: str) -> list[float]:
        found = [seed.methods.get(method) for seed in self.seeds.values()]
        return [result.mean_score for result in found if result]

    def over_seeds(self, method: str) -> str:
        scores, written = self.scores(method), self.words[self.seed].mean_score
        spread = f" ± {written(stdev(scores))}" if len(scores) > 1 else ""
        return written(mean(scores)) + spread if scores else "–"

    @property
    def best(self) -> str:
        """The highest mean score among methods that can be used."""
        usable = [name for name in self.evaluation.methods if name not in CONTROLS]
        return max(usable, key=lambda name: mean(self.scores(name)))


def render(chapters: list[Chapter], budgeted: Captioned) -> str:
    """Call it inside `plots.report_style()`."""
    present = {name for c in chapters for seed in c.seeds.values() for name in seed.methods}
    return fill(
        "report.html",
        writer="afa run",
        chapters=chapters,
        budgeted=budgeted,
        methods=[name for name in NOTES if name in present],
        notes=NOTES,
        caveats=CAVEATS,
        controls=CONTROLS,
        colours=COLOURS,
        plots=plots,
        in_rounds=in_rounds,
        version=metadata.version("afa"),
    )
