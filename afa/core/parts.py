"""What can be stored: afa's own parts, and a user's object, which skops holds without pickle."""

import dataclasses
from collections.abc import Collection
from dataclasses import dataclass
from importlib import metadata
from typing import Any, ClassVar, Self

import numpy as np

from afa.core.errors import InputError
from afa.core.schema import Schema

METHOD_ENTRY_POINTS = "afa.methods"


class Part:
    """Something that can be stored. Declare it as `class Mine(Part, kind="mine")`.

    A dataclass needs nothing more if its fields are JSON values, arrays, other parts, or
    lists and dicts of those; a field named `schema` is filled in on loading. The kind and the
    exported names are a stored format: a change to them needs a step in `storage.migrations`.
    """

    kind: ClassVar[str]

    def __init_subclass__(cls, kind: str | None = None, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if kind is not None:
            cls.kind = kind

    def export(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _field_names(self) if name != "schema"}

    @classmethod
    def restore(cls, stored: dict[str, Any], schema: Schema) -> Self:
        return cls(**stored, **({"schema": schema} if "schema" in _field_names(cls) else {}))


def _field_names(dataclass: Any) -> list[str]:
    return [field.name for field in dataclasses.fields(dataclass) if field.init]


@dataclass(frozen=True, eq=False)
class Foreign:
    """As a field of a `Part`."""

    held: Any

    def stored(self) -> np.ndarray:
        """Bytes, which are read back once, so that what cannot be opened is not saved."""
        import skops.io

        try:
            content = skops.io.dumps(self.held)
            skops.io.loads(content, trusted=skops.io.get_untrusted_types(data=content))
        except Exception as error:  # whatever the object's own code raises
            raise InputError(
                f"{type(self.held).__name__} cannot be saved without pickle ({error}). Let it hold "
                "only arrays, plain values and scikit-learn models, or give it `__getstate__` and "
                "`__setstate__`"
            ) from error
        return np.frombuffer(content, np.uint8)

    def copied(self) -> "Foreign":
        """As it is once it has been saved and opened."""
        import skops.io

        stored = self.stored()
        return self.restore(stored, skops.io.get_untrusted_types(data=stored.tobytes()))

    @staticmethod
    def restore(stored: np.ndarray, trusted: Collection[str]) -> "Foreign":
        import skops.io

        content = stored.tobytes()
        types = skops.io.get_untrusted_types(data=content)
        if unknown := sorted(set(types) - set(trusted) - _of_installed_methods(types)):
            raise InputError(
                "this policy holds types that can run code of their own when it is opened. If you "
                f"trust them and the policy's source, give `trusted={unknown}` to `afa.load`, or "
                "name them after --trust. If they are of a method's package, install that"
            )
        try:
            return Foreign(skops.io.loads(content, trusted=types))
        except (ImportError, AttributeError) as error:
            raise InputError(f"this policy needs code that is not installed: {error}") from error


def _of_installed_methods(types: list[str]) -> set[str]:
    """To install a method is to trust its class, and the types that this lists as `trusted`."""
    packages, found = {name.partition(".")[0] for name in types}, set[str]()
    for entry in metadata.entry_points(group=METHOD_ENTRY_POINTS):
        if entry.module.partition(".")[0] in packages:
            method = entry.load()
            found |= {f"{method.__module__}.{method.__name__}", *getattr(method, "trusted", ())}
    return found
