"""The pipeline's training stages, run one after another in memory."""

from dataclasses import dataclass

from afa.all_settings import Settings
from afa.core.dataset import Dataset
from afa.core.method import Method
from afa.methods.fixed_list.tables import train_fixed_list
from afa.methods.ranking.rankers import rank
from afa.methods.ranking.rankings import Rankings
from afa.methods.ranking.sequences import first_stage_sequences
from afa.methods.ranking.stage1 import train_stage1
from afa.methods.ranking.stage2 import train_stage2
from afa.methods.refine.tables import refine
from afa.methods.rivals.training import train_rivals
from afa.models.classifier import Classifier, train_classifier
from afa.models.training import Run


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
