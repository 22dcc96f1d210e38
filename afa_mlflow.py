"""The MLflow plug-in that finds a registered model after its workspace was moved or copied.

MLflow imports this wherever afa is installed. So it stands outside `pipeline`, a name that a
user's own script may hide, and imports next to nothing until it is called.
"""

import tempfile
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

SCHEME = "afa-workspace"  # in place of "file", before the path where the model was last seen
ARTIFACTS = "mlartifacts"


def open_artifacts(
    artifact_uri: str, tracking_uri: str | None = None, registry_uri: str | None = None
) -> Any:
    """The artifacts beside the SQLite file that is in use, or else where they were last seen."""
    import mlflow
    from mlflow.store.artifact.local_artifact_repo import LocalArtifactRepository

    folder = Path(unquote(urlsplit(artifact_uri).path))
    store = registry_uri or tracking_uri or mlflow.get_registry_uri()
    if store.startswith("sqlite:"):
        from sqlalchemy import make_url

        workspace = Path(make_url(store).database or "").absolute().parent
        starts = (at for at, part in enumerate(folder.parts) if part == ARTIFACTS)
        moved = (workspace.joinpath(*folder.parts[at:]) for at in starts)
        folder = next(filter(Path.exists, moved), folder)

    class Repository(LocalArtifactRepository):
        def download_artifacts(self, artifact_path: str, dst_path: str | None = None) -> str:
            # MLflow reads the path that this returns as an address, in which %20 is a space.
            if dst_path is None and unquote(str(folder)) != str(folder):
                dst_path = tempfile.mkdtemp()
            return super().download_artifacts(artifact_path, dst_path)

    return Repository(folder.as_uri(), tracking_uri, registry_uri)
