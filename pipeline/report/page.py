"""Filling in the report's template."""

from dataclasses import dataclass, field

from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from afa.evaluation.results import CONTROLS, Evaluation
from pipeline.report import plots
from pipeline.report.wording import METHOD_NOTES, Wording

Captioned = list[tuple[str, Figure]]


@dataclass(frozen=True)
class Chapter:
    """One data set. Its first seed is shown in detail."""

    name: str
    seeds: dict[int, Evaluation]
    pictures: Captioned = field(default_factory=list)

    @property
    def seed(self) -> int:
        return next(iter(self.seeds))

    @property
    def evaluation(self) -> Evaluation:
        return self.seeds[self.seed]

    def scores(self, method: str) -> list[float]:
        found = [seed.figures.get(method) for seed in self.seeds.values()]
        return [figures.mean_score.mean for figures in found if figures]

    @property
    def best(self) -> str:
        """The highest mean score among methods that can be used."""
        usable = [name for name in self.evaluation.figures if name not in CONTROLS]
        return max(usable, key=lambda name: sum(self.scores(name)) / len(self.scores(name)))


def render(chapters: list[Chapter], budgeted: Captioned) -> str:
    """Call it inside `plots.report_style()`."""
    environment = Environment(
        loader=PackageLoader("pipeline.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(plots=plots, Wording=Wording, notes=METHOD_NOTES, controls=CONTROLS)
    present = {name for c in chapters for seed in c.seeds.values() for name in seed.figures}
    usual = [name for name in METHOD_NOTES if name in present]
    methods = sorted(usual + sorted(present - set(usual)), key=lambda name: name in CONTROLS)
    template = environment.get_template("report.html")
    return template.render(chapters=chapters, methods=methods, budgeted=budgeted)
