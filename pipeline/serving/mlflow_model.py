"""Logging a saved policy as an MLflow model."""

import logging
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import mlflow.pyfunc
import numpy as np
import pandas as pd
import polars as pl
from mlflow.models import ModelSignature
from mlflow.models.model import ModelInfo
from mlflow.types import ColSpec, DataType, ParamSchema, ParamSpec
from mlflow.types import Schema as Columns
from mlflow.types.schema import Array

from afa.batch import predict
from afa.core.schema import Schema
from afa.graph import installed_methods
from afa.policy import method_of
from afa.running import batches
from pipeline.requirements import requirements
from pipeline.serving.messages import load_identified
from pipeline.serving.model_description import invented_case

MODEL_CODE = Path(__file__).with_name("pyfunc_model.py")


@contextmanager
def _without_batch_warnings() -> Iterator[None]:
    """The example's invented values may be far from the training cases, which is nobody's fault."""
    level = batches.logger.level
    batches.logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        batches.logger.setLevel(level)


@_without_batch_warnings()
def log_policy(policy_folder: Path) -> ModelInfo:
    """Log to the active run. The model is logged from code, so that nothing is pickled."""
    policy, identity = load_identified(policy_folder)
    schema = method_of(policy).schema
    example = _example(schema)
    results = predict(policy, example).schema
    names = ["budget", "confidence", *["width"] * bool(schema.numbers)]
    limits = [ParamSpec(name, "double", None) for name in names]  # None: the saved one
    columns = [ParamSpec(name, "string", [], shape=(-1,)) for name in ("known", "allow")]
    # No input schema. MLflow would enforce it: it would refuse paths and polars frames, and drop
    # a column whose name the policy recognises in another spelling.
    signature = ModelSignature(
        outputs=Columns([ColSpec(_mlflow_type(kind), name) for name, kind in results.items()]),
        params=ParamSchema([*limits, *columns]),
    )
    libraries = requirements("light") + (requirements("images") if schema.image else [])
    if policy.name in installed_methods():  # its package is left out, as afa is
        libraries += [line for line in requirements("training") if line.startswith("skops")]
    with tempfile.TemporaryDirectory() as folder:
        # MLflow reads a path as an address, and would not find a workspace with %20 in its own.
        copy = shutil.copytree(policy_folder, Path(folder) / "policy")
        return mlflow.pyfunc.log_model(
            name="policy",
            python_model=str(MODEL_CODE),
            artifacts={"policy": str(copy)},
            signature=signature,
            input_example=example,
            # afa itself is left out, or MLflow would install whatever has that name on an index.
            pip_requirements=libraries,
            metadata={"afa_version": identity.afa, "policy_id": identity.id},
        )


def _example(schema: Schema) -> pd.DataFrame | np.ndarray:
    if layout := schema.image:
        return np.zeros((1, layout.height, layout.width, layout.channels), np.uint8)
    return pd.DataFrame([invented_case(schema)])


def _mlflow_type(kind: pl.DataType) -> DataType | Array:
    if isinstance(kind, pl.List):
        return Array(DataType.string)
    if kind.is_float():
        return DataType.float if kind == pl.Float32 else DataType.double
    if kind.is_integer():
        return DataType.long
    return DataType.boolean if kind == pl.Boolean else DataType.string
