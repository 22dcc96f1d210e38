"""The pipeline's training stages, run one after another in memory."""

from dataclasses import dataclass

from afa.all_settings import Settings
from afa.classifier import Classifier, train_classifier
from afa.dataset import Dataset
from afa.fixed_list import train_fixed_list
from afa.imitation import train_stage1
from afa.method import Method
from afa.rankers import rank
from afa.rankings import Rankings
from afa.refine.refinement import refine
from afa.rivals.registry import train_rivals
from afa.second_stage import train_stage2
from afa.sequences import first_stage_sequences
from afa.training import Run


@dataclass(frozen=True)
class Trained:
    classifier: Classifier
    rankings: Rankings
    methods: dict[str, Method]


def train_methods(dataset: Dataset, settings: Settings, run: Run) -> Trained:
    classifier = train_classifier(dataset, settings.classifier, run)
    rankings = rank(dataset, classifier, settings.rank, run)
    sequences = first_stage_sequences(dataset, classifier, rankings, settings.sequences, run)
    stage1 = train_stage1(dataset, classifier, sequences, settings.stage1, run)
    stage2, _ = train_stage2(dataset, stage1, rankings, sequences, settings.stage2, run)
    fixed_list = train_fixed_list(dataset, classifier, settings.fixed_list, run)
    methods = {"stage1": stage1, "stage2": stage2, "fixed_list": fixed_list}
    if settings.refine.enabled:
        methods["refined"] = refine(dataset, classifier, stage2, fixed_list, settings.refine, run)
    methods |= train_rivals(dataset, classifier, settings.rivals, run)
    return Trained(classifier, rankings, methods)
