"""The controls of the paper's method, which `stage2.ablation` adds. None can be the saved policy.

They share the classifier and the opening of `stage2`, and each differs from it in one thing.
"""

import math
from dataclasses import replace

import numpy as np

from afa.core.dataset import Dataset
from afa.models.classifier import Classifier
from afa.models.cross_fitting import Candidate
from afa.models.training import Run, numpy_random, plan
from afa.selectors.rankings import Rankings
from afa.steps.sequences import Sequences, ranked, ranking_sequences
from afa.steps.settings import Stage1Settings, Stage2Settings
from afa.steps.stage1 import train_stage1
from afa.steps.stage2 import train_stage2


def train_control(
    dataset: Dataset,
    classifier: Classifier,
    rankings: Rankings,
    sequences: Sequences,
    stage2: Stage2Settings,
    run: Run,
    *,
    stage1: Stage1Settings,
    name: str,
) -> Candidate:
    schema, rows = dataset.schema, ranked(dataset.train, rankings).numpy()
    own = replace(run, resume=run.resume and run.resume / name, histories={}, by_products=[])
    if name == "stage1_long":
        backbone = classifier.backbone.trainable()
        schedules = [backbone.affordable(stage.schedule(schema)) for stage in (stage1, stage2)]
        both = sum(math.prod(plan(schedule, len(rows), run.effort)) for schedule in schedules)
        own.effort = both / math.prod(plan(schedules[0], len(rows)))
        trained = train_stage1(dataset, classifier, sequences, stage1, own)
    else:
        cases = dataset.train[rows]
        importance = rankings.importance_of(cases.ids)
        if name == "stage2_random":
            importance = numpy_random().random(importance.shape, dtype=np.float32)
        else:  # also the mean over an image's views, as a ranking moves with them
            importance[:] = importance.mean(axis=0)[schema.layout.feature_sources()].mean(axis=0)
        rankings = Rankings.of(schema, cases, importance)
        sequences = ranking_sequences(dataset, rankings, sequences.opening, sequences.length, own)
        first = train_stage1(dataset, classifier, sequences, stage1, own)
        trained = train_stage2(dataset, first, rankings, sequences, stage2, own)
    run.histories |= {f"{name}/{stage}": history for stage, history in own.histories.items()}
    return trained
