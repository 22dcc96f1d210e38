"""The baseline that has every advantage of an adaptive method but adapting."""

from afa.core.step import LAST_STAGE, MethodSpec

STOPPED_LIST = MethodSpec(
    name="stopped_list",
    description="One order for everyone, with the adaptive method's predictor and stop rule",
    stage=LAST_STAGE,
    trainers={},  # the choice of method builds it, once it knows the best adaptive one
    adapts=False,
)
