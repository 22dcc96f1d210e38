"""`afa ui`: MLflow's pages for a workspace."""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("directory", metavar="DIR", nargs="?", type=Path, default=Path())
    parser.add_argument("--port", type=int, default=5000, help="on 127.0.0.1 (default: 5000)")
    parser.add_argument("--no-browser", action="store_true", help="only print the address")


def run(arguments: argparse.Namespace) -> int:
    import webbrowser

    from pipeline.tracking.server import mlflow_pages
    from pipeline.workspace.workspace import Workspace

    with mlflow_pages(Workspace(arguments.directory), arguments.port) as (address, server):
        print(f"MLflow: {address}" + ("  (Ctrl-C stops it)" if server else ""), flush=True)
        if not arguments.no_browser:
            webbrowser.open(address)
        return server.wait() if server else 0
