"""What a workspace derives from a private table is private."""

import stat

DERIVED = ("data", "policies", "mlflow.db", "mlartifacts", ".afa")


def readable_by_others(root):
    tops = [root / name for name in DERIVED]
    paths = [path for top in tops for path in (top, *top.rglob("*")) if path.exists()]
    return {path for path in (*paths, root / ".dvc/cache") if path.stat().st_mode & stat.S_IROTH}


def test_a_table_that_is_made_private_closes_old_results_and_new_ones(copy):
    table = copy.root / "ward 7.csv"
    served = set((copy.root / "policies/ward_7/seed-0").iterdir())
    assert {path.stat().st_mode for path in served} == {table.stat().st_mode}
    table.chmod(0o600)
    assert "evaluate" in copy.run("afa", "run", "-S", "evaluate.draws=101").ran
    assert not readable_by_others(copy.root)
