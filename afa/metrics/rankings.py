"""What the report and MLflow show of the paper's method. It holds no value of any case."""

from pathlib import Path

from pydantic import BaseModel

SUMMARY_FILE = "summary.json"  # in the folder of stage 2


class Walk(BaseModel):
    """One sequence. At step t the mask is `bought[:t]`."""

    bought: list[str]
    targets: list[str]
    remaining: list[float]  # of the budget, before each step


class RankingSummary(BaseModel):
    opening: list[str]
    features: list[str]  # those with the most attribution
    by_class: dict[str, list[float]]  # each feature's share of a class's attribution
    places: list[list[float]]  # [features][5]: the 10th to 90th percentile of its place, from 1
    top: int  # so many features lead a ranking
    shared: dict[str, float]  # the share of them that two cases have in common, by kind of pair
    example_class: str | None  # of the made-up case in `walks`; None if all classes are too small
    walks: dict[str, Walk]  # by stage
    hit_rates: dict[str, dict[int, float]]  # by selector and step, on validation cases

    @staticmethod
    def load(cell_folder: Path) -> "RankingSummary":
        text = (cell_folder / "stage2" / SUMMARY_FILE).read_bytes()
        return RankingSummary.model_validate_json(text)
