"""Stage 1: the decision transformer learns from masks that follow the rankings."""

from collections.abc import Iterator

import torch

from afa.core.dataset import Dataset
from afa.core.method import Method
from afa.methods.ranking.sequences import Sequences
from afa.methods.ranking.settings import Stage1Settings
from afa.methods.ranking.torch_transformer import TorchTransformer
from afa.methods.ranking.training_steps import TrainingSteps
from afa.models.classifier import Classifier
from afa.models.training import Feeder, Losses, Run, shuffled_batches, train


def train_stage1(
    dataset: Dataset,
    classifier: Classifier,
    sequences: Sequences,
    settings: Stage1Settings,
    run: Run,
) -> Method:
    schema = dataset.schema
    run.reseed()
    network = TorchTransformer(
        classifier.backbone.trainable(),
        sequences.opening,
        sequences.length + 1,
        settings.layers,
        settings.heads,
        settings.width,
        settings.context,
    ).to(run.device)
    schedule = network.backbone.affordable(settings.schedule(schema))
    feeder = Feeder(schema, dataset.train, run.device)
    training = TrainingSteps(network, feeder, sequences.train)
    held_out = TrainingSteps(
        network, Feeder(schema, dataset.validation, run.device), sequences.validation
    )

    def epoch_losses(_: int) -> Iterator[Losses]:
        for batch in shuffled_batches(len(sequences.train), schedule.batch_size):
            yield training.losses(batch, settings.window) | {
                "prior_loss": network.backbone.prior_loss()
            }

    def validate() -> float:
        batches = torch.arange(len(sequences.validation)).split(schedule.batch_size)
        total = sum(len(b) * float(sum(held_out.losses(b).values())) for b in batches)
        return total / len(sequences.validation)

    # An epoch sees as many sequences as there are cases, whatever the number of views.
    cases = len(sequences.train) // feeder.views
    train("stage1", network, schedule, run, cases, epoch_losses, validate)
    return network.as_method()
