# ruff: noqa: F401
from pipeline.serving.messages import Identity, load_identified
