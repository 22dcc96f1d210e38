"""A stage's trained part, stored with its loss histories."""

from afa.core.parts import Part, SomePart, load_part, save_part
from afa.core.schema import Schema
from pipeline.workspace.cell import HISTORY_FILE, Cell


def store(cell: Cell, name: str, part: Part) -> None:
    save_part(part, cell.output(name))
    cell.write_histories(cell.output(name) / HISTORY_FILE)


def restore(cell: Cell, name: str, schema: Schema, expected: type[SomePart]) -> SomePart:
    """The stage imports the kinds that it needs: `afa.registry` would tie it to all code."""
    if schema.image:
        import afa.models.images.classifier  # noqa: F401  (declares the backbones)

    return load_part(cell.folder / name, schema, expected)
