"""Active feature acquisition under hard budgets. Names are imported on first use."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from afa.core.errors import InputError
    from afa.core.prices import Feature
    from afa.fitting import fit
    from afa.policy import Policy
    from afa.running.case import Case
    from afa.saved import load

__all__ = ["Case", "Feature", "InputError", "Policy", "fit", "load"]

_MODULES = {
    "Case": "running.case",
    "Feature": "core.prices",
    "InputError": "core.errors",
    "Policy": "policy",
    "fit": "fitting",
    "load": "saved",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
