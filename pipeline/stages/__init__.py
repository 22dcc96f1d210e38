"""One module per DVC stage; those that train the steps of `afa.graph` share `training`."""
