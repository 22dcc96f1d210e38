"""Active feature acquisition under hard budgets. Names are imported on first use."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from afa.contract import check_method as check_method
    from afa.core.errors import InputError as InputError
    from afa.core.prices import Feature as Feature
    from afa.estimators import AcquisitionClassifier as AcquisitionClassifier
    from afa.estimators import AcquisitionRegressor as AcquisitionRegressor
    from afa.fitting import fit as fit
    from afa.policy import Policy as Policy
    from afa.running.case import Case as Case
    from afa.saved import load as load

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
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from afa.core.errors import needs_full_install

    with needs_full_install(f"afa.{name}"):
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
