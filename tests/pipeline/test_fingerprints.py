import numpy as np
import pytest

from pipeline.template.render import render_graph
from pipeline.workspace.fingerprints import fingerprint, stage_fingerprints, stage_modules
from tests.pipeline.sandbox import CHECKOUT, STAGES

SOURCES = {
    "afa/__init__.py": (
        "if TYPE_CHECKING:\n    from afa.home import Lazy\n    from afa.unused import Other\n"
        "def __getattr__(name):\n    import afa.unused\n"
    ),
    "afa/home.py": "",
    "afa/stage.py": (
        "import json, numpy.linalg\nfrom typing import TYPE_CHECKING\n"
        "from afa import direct, Lazy\n"
        "if TYPE_CHECKING:\n    import afa.unused\n"
        "class A:\n    def f(self):\n        try:\n            pass\n"
        "        except OSError:\n            from afa.inner.lazy import Name\n"
    ),
    "afa/direct.py": "import afa.stage\n",
    "afa/unused.py": "",
    "afa/inner/__init__.py": "from . import eager\n",
    "afa/inner/eager.py": "",
    "afa/inner/lazy.py": "from ..relative import x\n",
    "afa/inner/pages/page.html": "",
    "afa/relative.py": "",
}


def fingerprint_of(sources, root):
    for name, text in sources.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return fingerprint("afa.stage", root=root)


def test_imports_are_followed_wherever_they_run(tmp_path):
    before = fingerprint_of(SOURCES, tmp_path / "before")
    after = fingerprint_of(SOURCES | {"afa/relative.py": "x = 1"}, tmp_path / "after")

    assert set(before) == set(SOURCES) - {"afa/unused.py"} | {"numpy"}
    assert before["numpy"] == np.__version__
    assert [name for name in before if before[name] != after[name]] == ["afa/relative.py"]


def test_every_stage_of_the_graph_has_a_module():
    assert set(STAGES) == set(stage_modules())


@pytest.mark.parametrize(
    ("source", "among", "not_among"),
    [
        (
            "afa/methods/ranking/stage2.py",
            "stage2",
            "ingest classifier rank sequences stage1 fixed_list",
        ),
        ("afa/models/training.py", "classifier stage1 stage2 refine", "ingest"),
        ("afa/reading/tables/building.py", "ingest", "classifier stage1 stage2"),
        ("afa/methods/ranking/fast_shap.py", "rank", "ingest classifier"),
        (
            "afa/methods/refine/forest.py",
            "refine evaluate track",
            "classifier stage1 stage2 rivals",
        ),
        ("afa/methods/rivals/gdfs/selector.py", "rivals evaluate", "stage2 refine"),
        ("afa/methods/fixed_list/predictor.py", "fixed_list refine evaluate", "stage2"),
        ("pipeline/report/page.py", "report", "evaluate track"),
        ("shap", "rank", "classifier stage2"),
        ("mlflow", "track", "report evaluate"),
    ],
)
def test_a_stage_depends_on_its_own_code_only(source, among, not_among):
    for stage in [*among.split(), *not_among.split()]:
        assert (source in stage_fingerprints()[stage]) == (stage in among.split()), stage


def test_dvc_yaml_is_the_graph_of_the_library():
    assert (CHECKOUT / "dvc.yaml").read_text(encoding="utf-8") == render_graph(), (
        "run `make params`"
    )
