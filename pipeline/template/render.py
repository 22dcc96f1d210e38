"""Writes `dvc.yaml` from `afa.graph`: python -m pipeline.template.render > dvc.yaml"""

from pathlib import Path

from jinja2 import StrictUndefined, Template

from afa import graph
from pipeline.workspace.cell import history_file


def render_graph() -> str:
    stages = [
        {
            "name": name,
            "deps": list(dict.fromkeys(step.output for step in graph.inputs_of(name))),
            "outs": list(dict.fromkeys([first.output, history_file(first).partition("/")[0]])),
        }
        for name, (first, *_) in graph.stages().items()
    ]
    text = Path(__file__).with_name("graph.jinja").read_text(encoding="utf-8")
    template = Template(
        text, trim_blocks=True, keep_trailing_newline=True, undefined=StrictUndefined
    )
    return template.render(stages=stages)


if __name__ == "__main__":
    print(render_graph(), end="")
