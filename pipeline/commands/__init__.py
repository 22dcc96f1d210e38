"""One module per `afa` command, each with `add_arguments(parser)` and `run(arguments)`."""
