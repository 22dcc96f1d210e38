"""`afa run`, which sets the overrides and runs `dvc repro`, and `afa ui`."""

import webbrowser
from argparse import ArgumentParser, Namespace
from pathlib import Path


class Run:
    @staticmethod
    def add_arguments(parser: ArgumentParser) -> None:
        parser.add_argument("directory", metavar="DIR", nargs="?", type=Path, default=Path())
        parser.add_argument(
            "-S",
            dest="overrides",
            metavar="KEY=VALUE",
            action="extend",
            nargs="+",
            default=[],
            help="set a key of params.yaml, as in -S stage2.tables.epochs=40 -S 'seeds=[0,1,2]'",
        )

    @staticmethod
    def run(arguments: Namespace) -> int:
        from pipeline.report.summary import summary
        from pipeline.system.failures import naming_full_disk
        from pipeline.system.outputs import in_turn
        from pipeline.workspace.creation import input_paths, keep_workspace_private
        from pipeline.workspace.params import update_params
        from pipeline.workspace.running import reproduce
        from pipeline.workspace.scaffolding import update_scaffolding
        from pipeline.workspace.workspace import Workspace

        directory, overrides = arguments.directory, arguments.overrides
        if directory == Path() and len(overrides) > 1 and Path(overrides[-1]).is_dir():
            directory = Path(overrides.pop())  # afa run -S key=value DIR
        workspace = Workspace(directory)
        waiting = f"Waiting for another run in {workspace.root} to finish"
        with (
            naming_full_disk(workspace.root),
            in_turn(workspace.state / "run.lock", lambda: print(waiting, flush=True)),
        ):
            update_params(workspace.params_file, overrides)
            update_scaffolding(workspace.root)
            keep_workspace_private(workspace.root, input_paths(workspace))
            code = reproduce(workspace.root)
            if code == 0:
                print(summary(workspace))
            return code


class Ui:
    @staticmethod
    def add_arguments(parser: ArgumentParser) -> None:
        parser.add_argument("directory", metavar="DIR", nargs="?", type=Path, default=Path())
        parser.add_argument("--port", type=int, default=5000, help="on 127.0.0.1 (default: 5000)")
        parser.add_argument("--no-browser", action="store_true", help="only print the address")

    @staticmethod
    def run(arguments: Namespace) -> int:
        from pipeline.tracking.server import mlflow_pages
        from pipeline.workspace.workspace import Workspace

        with mlflow_pages(Workspace(arguments.directory), arguments.port) as (address, server):
            print(f"MLflow: {address}" + ("  (Ctrl-C stops it)" if server else ""), flush=True)
            if not arguments.no_browser:
                webbrowser.open(address)
            return server.wait() if server else 0
