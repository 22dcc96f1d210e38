"""Active feature acquisition under hard budgets. Names are imported on first use."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from afa.contract import check_method
    from afa.core.errors import InputError
    from afa.core.prices import Feature
    from afa.estimators import AcquisitionClassifier, AcquisitionRegressor
    from afa.fitting import fit
    from afa.policy import Policy
    from afa.running.case import Case
    from afa.saved import load

__all__ = [
    "AcquisitionClassifier",
    "AcquisitionRegressor",
    "Case",
    "Feature",
    "InputError",
    "Policy",
    "check_method",
    "fit",
    "load",
]

_MODULES = {
    "AcquisitionClassifier": "estimators",
    "AcquisitionRegressor": "estimators",
    "Case": "running.case",
    "Feature": "core.prices",
    "InputError": "core.errors",
    "Policy": "policy",
    "check_method": "contract",
    "fit": "fitting",
    "load": "saved",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from afa.core.errors import needs_full_install

    with needs_full_install(f"afa.{name}"):
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
