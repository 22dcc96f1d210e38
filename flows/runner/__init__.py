"""Running a workspace's stages as Prefect tasks."""
