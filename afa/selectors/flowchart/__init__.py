"""A policy distilled into a flowchart that fits one page."""
