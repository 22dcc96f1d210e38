"""Processes, locks, files and exit codes."""
