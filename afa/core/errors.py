"""The one error that users are meant to see, and the refusals that several layers share."""

from collections.abc import Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """Something the user gave cannot be used. The message says what, where and how to fix it."""


@contextmanager
def needs_full_install(what: str) -> Iterator[None]:
    """Turns a library that the light install lacks into advice. `what` begins the sentence."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise InputError(
            f"{what} needs {error.name}, which this installation of afa lacks. "
            "Install the full one: run `pip install .` in afa's checkout"
        ) from error


@contextmanager
def naming_lack_of_memory(what: str) -> Iterator[None]:
    """torch raises a RuntimeError for it, on a card and off one. `what` begins the sentence."""
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        on_card = "CUDA" in str(error) and "out of memory" in str(error)
        if not (on_card or isinstance(error, MemoryError) or "can't allocate" in str(error)):
            raise
        raise InputError(
            f"{what} ran out of memory{' on the GPU' * on_card}. Lower the `batch_size` or "
            "`max_cases` of its settings; with a cnn or a ResNet, set stage1.window and "
            f"stage2.window to 4{'; or set device to cpu' * on_card}"
        ) from error


def refuse_newer(text: bytes, newest: int, what: str) -> None:
    """Read `format` alone from JSON, as a newer file's other keys may be anything."""
    from pydantic import create_model  # slow to load, and every command imports this module

    stored = create_model("Stored", format=(int, ...)).model_validate_json(text)
    if (found := stored.model_dump()["format"]) > newest:
        raise InputError(
            f"{what} has format {found}, which is newer than this version of afa reads "
            f"(format {newest}); upgrade afa"
        )
