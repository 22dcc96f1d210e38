"""Importing this module declares every kind of part, so that any saved method can be loaded."""

import afa.calibration
import afa.classifier
import afa.fixed_list
import afa.networks.decision_transformer
import afa.stopping  # noqa: F401
