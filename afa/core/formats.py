"""Refusing what a later release has stored."""

from pydantic import BaseModel

from afa.core.errors import InputError


class Versioned(BaseModel):
    format: int


def refuse_newer(text: bytes, newest: int, what: str) -> None:
    """Read `format` alone from JSON, as a newer file's other keys may be anything."""
    if (found := Versioned.model_validate_json(text).format) > newest:
        raise InputError(
            f"{what} has format {found}, which is newer than this version of afa reads "
            f"(format {newest}); upgrade afa"
        )
