"""DVC, MLflow and Prefect report their use to their makers unless told not to."""

import os


def switch_off_telemetry() -> None:
    """For this process and its children. Call it before importing any of the three."""
    os.environ.update(
        DO_NOT_TRACK="true",
        DVC_NO_ANALYTICS="true",
        MLFLOW_DISABLE_TELEMETRY="true",
        PREFECT_SERVER_ANALYTICS_ENABLED="false",
    )
