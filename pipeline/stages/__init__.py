"""One module per DVC stage, as a stage runs again when anything that it imports changes.

Those that train the steps of `afa.graph` share `graph_stage`.
"""
