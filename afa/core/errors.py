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


def refuse_newer(text: bytes, newest: int, what: str) -> None:
    """Read `format` alone from JSON, as a newer file's other keys may be anything."""
    from pydantic import create_model  # slow to load, and every command imports this module

    stored = create_model("Stored", format=(int, ...)).model_validate_json(text)
    if (found := stored.model_dump()["format"]) > newest:
        raise InputError(
            f"{what} has format {found}, which is newer than this version of afa reads "
            f"(format {newest}); upgrade afa"
        )
