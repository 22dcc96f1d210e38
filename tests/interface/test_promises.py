import inspect
import re
from pathlib import Path

import pytest

from afa import InputError
from pipeline.workspace.params import validate_params
from tests.interface import surface

REFERENCE = Path(__file__).parents[2] / "docs" / "reference.md"


@pytest.fixture(scope="module")
def offered():
    return surface.offered()


def test_nothing_that_was_promised_is_gone(offered):
    # An argument may gain a default.
    lenient = {re.sub(r" (= .*|optional)$", " required", line) for line in offered}
    assert sorted(surface.promised() - offered - lenient) == []


def test_no_old_call_or_command_needs_a_new_argument(offered):
    promised = surface.promised()
    old = {line.partition("(")[0] for line in promised}
    required = (line for line in offered - promised if line.endswith(" required"))
    assert [line for line in required if line.partition("(")[0] in old] == []


def test_the_reference_describes_every_public_name_and_attribute():
    text = REFERENCE.read_text(encoding="utf-8").partition("## Python")[2]
    described = set(re.findall(r"\w+", " ".join(re.findall(r"`(.*?)`", text))))
    names = {name.rpartition(".")[2] for name in surface.NAMES}
    for kind in (*filter(inspect.isclass, surface.NAMES.values()), *surface.RESULTS):
        names |= set(surface.attributes(kind))
    assert names - described == set()


def test_a_workspace_of_a_later_format_is_refused():
    with pytest.raises(InputError, match=r"has format 2.*upgrade afa"):
        validate_params({"format": 2, "datasets": {"heart": {"preset": "heart"}}})
