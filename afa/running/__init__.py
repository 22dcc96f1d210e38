"""A saved policy at work: its folder, the live case and batches."""
