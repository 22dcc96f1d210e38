"""The student: stage 2's transformer, with the planner of `refined` as its ranker.

A SHAP ranking rests on the label and on unbought values, so a policy can only guess at it. The
planner ranks anew at each step, from what is known, and a policy can follow that closely.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from afa.core.acquisition import acquire, batch_slices
from afa.core.dataset import Cases, Dataset
from afa.core.folds import draw_budgets
from afa.core.method import Method
from afa.core.sections import Schedule
from afa.core.state import STOP, Selector, State
from afa.models.calibration import uncalibrated
from afa.models.cross_fitting import Candidate, CrossFitted
from afa.models.tables.torch_network import TableBackbone
from afa.models.training import Feeder, Losses, Run, numpy_random, shuffled_batches, train
from afa.selectors.transformer import DecisionTransformer
from afa.steps.sequences import Steps
from afa.steps.settings import StudentSettings
from afa.steps.stage1 import TorchTransformer, TrainingSteps

TARGETS = 4  # so many of the planner's first choices share a step's target
DETOURS = 0.1  # the share of steps that take any of them, to show the way back from a mistake
UPDATES_PER_SEQUENCE = 5  # so many windows are drawn from each


def train_student(
    dataset: Dataset, stage2: Candidate, refined: Candidate, settings: StudentSettings, run: Run
) -> Candidate:
    """It decides by the predictor of `refined`, and like it ends by learning from every row."""
    assert isinstance(stage2.selector, DecisionTransformer)
    network = TorchTransformer.of(stage2.selector).to(run.device)
    assert isinstance(network.backbone, TableBackbone)
    network.config["opening"], network.backbone.dropout_rate = [], 0
    schedule = settings.tables
    unseen = _imitate("student_0", network, refined.without(dataset), dataset.train, schedule, run)
    half = {key: -(-getattr(schedule, key) // 2) for key in ("epochs", "max_updates")}
    schedule = schedule.model_copy(update=half)
    selector = _imitate("student", network, refined, dataset.development, schedule, run)
    refined = uncalibrated(refined)  # or `select` would take it for having its stop rule
    judged = CrossFitted(unseen, refined.out_of_fold().predictor)
    return Candidate(dataset.schema, selector, refined.predictor, cross_fitted=judged)


def _imitate(
    name: str,
    network: TorchTransformer,
    teacher: Method,
    cases: Cases,
    schedule: Schedule,
    run: Run,
) -> Selector:
    run.reseed()
    count = max(1, schedule.max_updates * schedule.batch_size // UPDATES_PER_SEQUENCE)
    cases = cases.sample(count, run.seed)
    lessons = _lessons(teacher, cases, network.config["steps"] - 1)
    steps = TrainingSteps(network, Feeder(teacher.schema, cases, run.device), lessons)

    def epoch_losses(_: int) -> Iterator[Losses]:
        for batch in shuffled_batches(len(cases), schedule.batch_size):
            yield {"policy_loss": steps.losses(batch, network.config["context"])["policy_loss"]}

    train(name, network, schedule, run, len(cases), epoch_losses)
    return network.as_method().selector


@dataclass
class _Lesson:
    """Follows `teacher`, with detours, and notes its first choices at each step."""

    teacher: Selector
    available: np.ndarray  # [cases, features]
    targets: list[np.ndarray] = field(default_factory=list)  # each [cases, TARGETS]
    remaining: list[np.ndarray] = field(default_factory=list)

    def score(self, state: State) -> np.ndarray:
        scores = np.where(state.affordable & self.available, self.teacher.score(state), -np.inf)
        rows, random = np.arange(len(scores)), numpy_random()
        best = np.argsort(-scores, axis=1, kind="stable")[:, :TARGETS]
        best = np.where(scores[rows[:, None], best] > -np.inf, best, STOP)
        self.targets.append(best)
        self.remaining.append(state.budget - state.spent)
        taken = best[rows, random.integers(best.shape[1], size=len(rows))]
        straying = (random.random(len(rows)) < DETOURS) & (taken != STOP)
        scores[straying, taken[straying]] = np.inf
        return scores


def _lessons(teacher: Method, cases: Cases, length: int) -> Steps:
    schema, budgets = teacher.schema, draw_budgets(teacher.schema, len(cases), numpy_random())
    predictor = (
        teacher.predictor if getattr(teacher.selector, "reads_probabilities", True) else None
    )
    bought, remaining = np.full((2, len(cases), length), STOP)
    targets = np.full((*bought.shape, min(TARGETS, len(schema.features))), STOP)
    for rows in batch_slices(schema, len(cases)):
        lesson = _Lesson(teacher.selector, schema.layout.available(cases.values[rows]))
        order = acquire(
            schema, lesson, predictor, cases[rows], budgets[rows], max_steps=length
        ).order
        for step in range(order.shape[1]):
            bought[rows, step], remaining[rows, step] = order[:, step], lesson.remaining[step]
            targets[rows, step] = lesson.targets[step]
    targets[bought == STOP] = STOP
    return Steps(cases.ids, np.zeros_like(cases.ids), bought, targets, remaining)
