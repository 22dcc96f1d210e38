"""The policy against current practice and existing scores, in the words of both reports."""

from dataclasses import dataclass

from afa.metrics.baselines import Baseline, Baselines
from afa.metrics.formats import LESS_IS_BETTER, Format, name_of, title_of
from afa.metrics.support import Support

SHOWN = ("mean_spend", "mean_cost", "sensitivity", "specificity", "auroc", "accuracy", "mae", "r2")


@dataclass(frozen=True)
class Against:
    name: str  # as in a sentence
    found: Baseline
    formats: dict[str, Format]
    withheld: bool  # the records cannot support the policy's figures

    @property
    def keys(self) -> list[str]:
        keys = [key for key in SHOWN if key in self.found.differences]
        return [key for key in keys if key != "accuracy" or "sensitivity" not in keys]

    def standing(self, key: str) -> str:
        """The policy's: `better` or `worse` only beyond noise."""
        found = self.found.differences[key]
        if self.withheld or found is None or found.low <= 0 <= found.high:
            return "unclear"
        return "better" if (found.high < 0) == (key in LESS_IS_BETTER) else "worse"

    def finding(self, opening: str) -> str:
        def names(standing: str) -> str:
            words = [name_of(key) for key in self.keys if self.standing(key) == standing]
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
            lines.append(f"  {title_of(key):<20}{own} against {other}: {difference}")
        return lines


def against(
    baselines: Baselines, formats: dict[str, Format], support: Support | None
) -> list[Against]:
    """Current practice comes first."""
    found = {"current practice": baselines.practice}
    found |= {f"“{name}”": score for name, score in baselines.scores.items()}
    withheld = bool(support and support.withheld)
    return [Against(name, one, formats, withheld) for name, one in found.items() if one]
