"""Importing this module declares every kind of part, so that any saved method can be loaded."""

import afa.budgeted.trees.exact_tree
import afa.methods.calibration
import afa.methods.fixed_list.tables
import afa.methods.ranking.decision_transformer
import afa.methods.refine.ensemble
import afa.methods.refine.gain_policy
import afa.methods.refine.planner
import afa.methods.rivals.training
import afa.methods.stopping
import afa.models.classifier
import afa.models.images.masked_images
import afa.models.images.patch_transformer  # noqa: F401
