"""Ways to use a saved policy: files, the terminal, the web and MLflow."""
