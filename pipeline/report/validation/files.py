"""Writing a validation's two files, over nothing but an earlier validation's."""

import json
import tempfile
from pathlib import Path

from afa.core.errors import InputError
from afa.evaluation.validation.result import Validation
from pipeline.report.validation.page import render

REPORT_FILE, METRICS_FILE = "report.html", "metrics.json"
# Near the start of both files. A training run's results have the same names.
WRITER = "afa evaluate"
START_BYTES = 400


def check_folder(folder: Path, table: Path) -> None:
    if not next(path for path in (folder, *folder.absolute().parents) if path.exists()).is_dir():
        raise InputError(f"--out {folder}: a file is in the way; name a folder")
    for path in (folder / REPORT_FILE, folder / METRICS_FILE):
        if not path.exists():
            continue
        if table.exists() and path.samefile(table):
            raise InputError(f"--out {folder}: {path.name} is the table; choose another folder")
        if not _is_ours(path):
            raise InputError(
                f"--out {folder} holds a {path.name} that `{WRITER}` did not write; choose "
                "another folder, or remove it"
            )


def write_files(validation: Validation, table_name: str, folder: Path) -> None:
    """Older files are replaced only once both new ones are wholly on disk."""
    metrics = {"written_by": WRITER, **validation.metrics()}
    texts = {
        METRICS_FILE: json.dumps(metrics, indent=1, allow_nan=False) + "\n",
        REPORT_FILE: render(validation, table_name),
    }
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".writing-", dir=folder) as drafts:
        for name, text in texts.items():
            Path(drafts, name).write_text(text, encoding="utf-8", errors="replace")
        for name in texts:
            Path(drafts, name).replace(folder / name)


def _is_ours(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return f'"{WRITER}"'.encode() in file.read(START_BYTES)
