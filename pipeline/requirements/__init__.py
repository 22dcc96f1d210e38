"""afa's requirements, each listed once for pyproject.toml, light/ and MLflow's models."""

from pathlib import Path
from typing import Literal


def requirements(part: Literal["light", "images", "training"]) -> list[str]:
    lines = Path(__file__).with_name(f"{part}.txt").read_text(encoding="utf-8").splitlines()
    return [wanted for line in lines if (wanted := line.partition("#")[0].strip())]
