import shutil

import grimp
import numpy as np
import pytest

from pipeline.workspace import fingerprints
from pipeline.workspace.fingerprints import fingerprint, stage_fingerprints, stage_modules
from pipeline.workspace.scaffolding import TEMPLATES, render_graph
from tests.pipeline.sandbox import CHECKOUT, STAGES


def test_imports_are_followed_wherever_they_run():
    found = fingerprint("afa.core.dataset", "afa.graph")

    assert {"afa/__init__.py", "afa/core/__init__.py", "afa/core/schema.py"} <= found.keys()
    assert found["numpy"] == np.__version__
    assert "pyarrow" in found  # imported inside a function
    assert "afa/settings.py" not in found and "afa/fitting.py" not in found  # only for their types


def test_no_module_asks_a_package_for_a_lazy_name():
    """The fingerprint would miss the module that the name comes from."""
    imports = grimp.build_graph(*fingerprints.PACKAGES, cache_dir=None)
    for package in ("afa", "afa.budgeted"):
        assert not imports.find_modules_that_directly_import(package)


def test_a_default_is_no_part_of_the_code_that_stages_share(tmp_path):
    file = shutil.copy(CHECKOUT / "afa/models/settings.py", tmp_path / "settings.py")
    code, before = file.read_text(), fingerprints._digest(file)
    file.write_text(code.replace("Field(default=", "Field(default=2 * "))
    assert file.read_text() != code and fingerprints._digest(file) == before
    file.write_text(code.replace("return ", "return not "))
    assert fingerprints._digest(file) != before


def test_every_stage_of_the_graph_has_a_module():
    assert set(STAGES) == set(stage_modules())


@pytest.mark.parametrize(
    ("source", "among", "not_among"),
    [
        (
            "afa/steps/stage2.py",
            "stage2",
            "ingest classifier rank sequences stage1 fixed_list",
        ),
        ("afa/models/training.py", "classifier stage1 stage2 refine", "ingest"),
        ("afa/reading/table_dataset.py", "ingest", "classifier stage1 stage2"),
        ("afa/reading/presets/preset.py", "ingest", "classifier stage2 refine"),
        ("afa/models/images/fast_shap.py", "rank", "ingest classifier"),
        (
            "afa/selectors/information_gain/lookahead.py",
            "refine evaluate track",
            "classifier stage1 stage2 rivals",
        ),
        ("afa/selectors/rivals/saved.py", "rivals evaluate", "stage2 refine"),
        ("afa/selectors/fixed_list.py", "fixed_list", "stage2"),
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


@pytest.mark.parametrize("name", ["stage.sh", ".dvc/plots/curves.json"])
def test_the_checkout_has_the_files_that_workspaces_get(name):
    assert (CHECKOUT / name).read_bytes() == (TEMPLATES / (CHECKOUT / name).name).read_bytes()
