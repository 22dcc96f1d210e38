"""A protocol on paper: a policy distilled into a flowchart that fits one page."""
