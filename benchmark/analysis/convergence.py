"""Detects training that ended while the model was still improving."""

from collections.abc import Sequence

import numpy as np

from ..storage.schemas import EpochMetrics, RunRecord

_MIN_EPOCH_COUNT = 3
# A schedule that decays to zero flattens the last epochs of any run, so the final slope covers a third of the epochs.
_FINAL_FRACTION = 1 / 3
# The final slope of a loss that is still decreasing, as a fraction of its mean slope.
_MIN_RELATIVE_SLOPE = 0.5
# A smaller decrease over the final epochs, in nats, is negligible.
_MIN_FINAL_DECREASE = 0.02


def is_still_improving(runs: Sequence[RunRecord]) -> bool:
    """Return whether the training and validation losses were both still decreasing at the end of most of `runs`."""
    return 2 * sum(_are_losses_decreasing(run.history) for run in runs) > len(runs)


def _are_losses_decreasing(history: Sequence[EpochMetrics]) -> bool:
    if len(history) < _MIN_EPOCH_COUNT:
        return False
    training_losses, validation_losses = [item.train_loss for item in history], [item.val_loss for item in history]
    return _is_loss_decreasing(training_losses) and _is_loss_decreasing(validation_losses)


def _is_loss_decreasing(losses: list[float]) -> bool:
    step_count = len(losses) - 1
    final_step_count = round(_FINAL_FRACTION * step_count)
    final_rate = -np.polyfit(np.arange(final_step_count + 1), losses[-final_step_count - 1 :], 1)[0]
    mean_rate = (losses[0] - losses[-1]) / step_count
    return bool(
        0 < _MIN_RELATIVE_SLOPE * mean_rate <= final_rate and final_rate * final_step_count >= _MIN_FINAL_DECREASE
    )
