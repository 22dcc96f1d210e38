"""Importing this module declares every kind of part, so that any saved method can be loaded."""

import afa.budgeted.exact_tree
import afa.calibration
import afa.classifier
import afa.fixed_list
import afa.images.gain_policy
import afa.images.masked_images
import afa.images.patch_transformer
import afa.networks.decision_transformer
import afa.refine.ensemble
import afa.refine.planner
import afa.rivals.registry
import afa.stopping  # noqa: F401
