"""Chooses how to refine."""

from afa.classifier import Classifier
from afa.dataset import Dataset
from afa.method import Method
from afa.settings import RefineSettings
from afa.training import Run


def refine(
    dataset: Dataset,
    classifier: Classifier,
    stage2: Method,
    fixed_list: Method,
    settings: RefineSettings,
    run: Run,
) -> Method:
    if dataset.schema.image:
        from afa.images.refinement import refine_images

        return refine_images(dataset, classifier, stage2, fixed_list, settings, run)
    return stage2
