from afa.steps.ingest import load_dataset

__all__ = ["load_dataset"]
