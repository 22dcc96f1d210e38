"""DVC, MLflow, Prefect and the model hub's client report their use unless told not to."""

import os


def switch_off_telemetry() -> None:
    """For this process and its children. Call it before importing any of them."""
    os.environ.update(
        DO_NOT_TRACK="true",
        DVC_NO_ANALYTICS="true",
        HF_HUB_DISABLE_TELEMETRY="true",
        MLFLOW_DISABLE_TELEMETRY="true",
        PREFECT_SERVER_ANALYTICS_ENABLED="false",
    )
