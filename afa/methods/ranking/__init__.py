"""Acquisition by explanation ranking (Guney et al., ICML 2025)."""

from afa.methods.spec import LAST_STAGE, MethodSpec, Step, for_both

CLASSIFIER = Step(
    name="classifier",
    stage="classifier",
    trainers=for_both("afa.models.{}.pretraining:train_classifier"),
)
RANKINGS = Step(
    name="rankings",
    stage="rank",
    needs=("classifier",),
    trainers=for_both(f"{__name__}.rankers:rank"),
    file="rankings.parquet",
    stored_as=f"{__name__}.rankings:Rankings",
)
SEQUENCES = Step(
    name="sequences",
    stage="sequences",
    needs=("classifier", "rankings"),
    trainers=for_both(f"{__name__}.sequences:first_stage_sequences"),
    stored_as=f"{__name__}.sequences:Sequences",
)
STAGE1 = MethodSpec(
    name="stage1",
    description="The decision transformer, trained on masks that follow the rankings",
    stage="stage1",
    needs=("classifier", "sequences"),
    trainers=for_both(f"{__name__}.stage1:train_stage1"),
    kinds={"decision_transformer": f"{__name__}.transformer:DecisionTransformer"},
    imitates=True,
)
STAGE2 = MethodSpec(
    name="stage2",
    description="The decision transformer, trained further on its own masks",
    stage="stage2",
    needs=("stage1", "rankings", "sequences"),
    trainers=for_both(f"{__name__}.stage2:train_stage2"),
    imitates=True,
)
RANDOM = MethodSpec(
    name="random",
    description="A random order for each case",
    stage=LAST_STAGE,
    needs=("classifier",),
    trainers=for_both(f"{__name__}.controls:random_order"),
    control=True,
)
ORACLE = MethodSpec(
    name="oracle",
    description="Each case's own ranking",
    stage=LAST_STAGE,
    needs=("rankings", "sequences", "stage1"),
    trainers=for_both(f"{__name__}.controls:oracle"),
    control=True,
    caveat="not achievable: it uses the label",
)
