"""Values worked out in exact fractions by full enumeration, and rounded to 12 places."""

import json
from pathlib import Path

import pytest

REFERENCE = json.loads(Path(__file__).with_name("reference.json").read_text(encoding="utf-8"))


def close(value):
    return pytest.approx(value, abs=1e-9, rel=0)
