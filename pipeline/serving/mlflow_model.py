"""Logging a saved policy as an MLflow model."""

import warnings
from importlib import metadata
from pathlib import Path

import mlflow.pyfunc
from mlflow.models import ModelSignature
from mlflow.models.model import ModelInfo
from mlflow.types import ParamSchema, ParamSpec

MODEL_CODE = Path(__file__).with_name("pyfunc_model.py")


def log_policy(policy_folder: Path) -> ModelInfo:
    """Log to the active run. The model is logged from code, so that nothing is pickled."""
    # No input schema: the policy reads raw columns itself, as `afa predict` does.
    limits = ParamSchema([ParamSpec(name, "double", None) for name in ("budget", "confidence")])
    # An example would put a patient's row in the store.
    warnings.filterwarnings("ignore", ".*An input example was not provided")
    return mlflow.pyfunc.log_model(
        name="policy",
        python_model=str(MODEL_CODE),
        artifacts={"policy": str(policy_folder)},
        signature=ModelSignature(params=limits),
        # afa itself is left out, or MLflow would install whatever has that name on an index.
        pip_requirements=[r for r in metadata.requires("afa") or [] if "extra ==" not in r],
        metadata={"afa_version": metadata.version("afa")},
    )
