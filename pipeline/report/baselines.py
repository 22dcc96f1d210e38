"""The policy against current practice and existing scores, in the words of both reports."""

from dataclasses import dataclass

from afa.metrics.baselines import Baseline, Baselines
from afa.metrics.formats import Format
from afa.metrics.support import Support

# The figures that are shown, each with its name and whether more of it is better.
SHOWN = {
    "mean_spend": ("spend", False),
    "mean_cost": ("price plus penalty", False),
    "sensitivity": ("sensitivity", True),
    "specificity": ("specificity", True),
    "auroc": ("AUROC", True),
    "accuracy": ("accuracy", True),
    "mae": ("MAE", False),
    "r2": ("R²", True),
}


@dataclass(frozen=True)
class Against:
    name: str  # as in a sentence
    found: Baseline
    formats: dict[str, Format]
    note: str
    withheld: bool = False  # the records cannot support the policy's figures

    @property
    def keys(self) -> list[str]:
        keys = [key for key in SHOWN if key in self.found.differences]
        return [key for key in keys if key != "accuracy" or "sensitivity" not in keys]

    def title(self, key: str) -> str:
        name = SHOWN[key][0]
        return name[0].upper() + name[1:]

    def standing(self, key: str) -> str:
        """The policy's: `better` or `worse` only beyond noise."""
        found = self.found.differences[key]
        if self.withheld or found is None or found.low <= 0 <= found.high:
            return "unclear"
        return "better" if (found.low > 0) == SHOWN[key][1] else "worse"

    def finding(self, opening: str) -> str:
        def names(standing: str) -> str:
            words = [SHOWN[key][0] for key in self.keys if self.standing(key) == standing]
            return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))

        clear = [f"{word} in {names(word)}" for word in ("better", "worse") if names(word)]
        start = f"{opening} policy is"
        if self.withheld:
            return f"{start} not judged: the records cannot support its figures."
        if not clear:
            return f"{start} not clearly better or worse."
        rest = names("unclear") and f" These cases show no clear difference in {names('unclear')}."
        return f"{start} {', but '.join(clear)}.{rest}"

    def lines(self) -> list[str]:
        """For the terminal."""
        lines = [self.finding(f"Against {self.name}, the")]
        for key in self.keys:
            written, sides = self.formats[key], (self.found.policy[key], self.found.figures[key])
            own, other = (written(side.value) if side else "–" for side in sides)
            difference = written.difference.full(self.found.differences[key])
            lines.append(f"  {self.title(key):<20}{own} against {other}: {difference}")
        return lines


def against(
    baselines: Baselines, formats: dict[str, Format], support: Support | None
) -> list[Against]:
    """Current practice comes first."""
    found, withheld = [], bool(support and support.withheld)
    if practice := baselines.practice:
        repeats = "with repeats and fees" if baselines.billed else "each test and fee paid once"
        note = (
            f"What the records show was ordered, {repeats}. A model decides from those results; "
            "the clinicians’ own decisions, and what else they knew, are not counted."
        )
        if not baselines.fitted:
            note += " That model is the policy’s, untuned to such gaps, so practice may do better."
        found.append(Against("current practice", practice, formats, note, withheld))
    for name, score in baselines.scores.items():
        note = (
            f"On the {score.cases:,} cases that have it. {score.rule} Its own price is not counted."
        )
        found.append(Against(f"“{name}”", score, formats, note, withheld))
    return found
