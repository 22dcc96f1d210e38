"""Write `data/report.html` for the whole matrix."""

from itertools import groupby
from pathlib import Path

from afa.metrics.results import Evaluation
from afa.storage.policy_folder import ID_LETTERS, policy_id
from pipeline.report.budgeted import budgeted_figures
from pipeline.report.page import Chapter, render
from pipeline.report.paper import Paper
from pipeline.report.plots import report_style
from pipeline.workspace.cell import Cell
from pipeline.workspace.workspace import Workspace, read_receipt


def run(workspace: Workspace) -> None:
    with report_style():
        by_dataset = groupby(workspace.cells(), key=lambda cell: cell.name)
        chapters = [_chapter(list(cells)) for _, cells in by_dataset]
        page = render(chapters, budgeted_figures(workspace))
    workspace.output("report.html").write_text(page, encoding="utf-8")


def _chapter(cells: list[Cell]) -> Chapter:
    seeds = {cell.seed: Evaluation.load(cell.folder) for cell in cells}
    first, given = cells[0], cells[0].params.datasets[cells[0].name]
    chapter = Chapter(
        first.name,
        seeds,
        paper=Paper(cells),
        source=Path(given.data).name if given.data else f"the preset {given.preset}",
        data_id=read_receipt(first)["dataset"][:ID_LETTERS],
        policy_id=policy_id(first.folder / "policy"),
    )
    if chapter.evaluation.problem.image:
        from pipeline.report.images import image_figures  # slow to import, and tables need none

        chapter.pictures.extend(image_figures(first.folder, chapter.evaluation.best_adaptive))
    return chapter
