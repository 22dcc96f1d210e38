"""Prefect's server, its workers, and the remote that they share."""
