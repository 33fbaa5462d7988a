"""Functions that the trainer calls after each epoch."""

from collections.abc import Callable, Sequence
from pathlib import Path

from ..storage.schemas import EpochMetrics

EpochCallback = Callable[[EpochMetrics], None]
# Takes the history, and returns whether to end training early.
StopCondition = Callable[[Sequence[EpochMetrics]], bool]


def write_tensorboard_scalars(directory: Path, metrics: EpochMetrics) -> None:
    from torch.utils.tensorboard.writer import SummaryWriter

    with SummaryWriter(str(directory), filename_suffix=f".{metrics.epoch}") as writer:
        for name, value in metrics.model_dump(exclude={"epoch"}).items():
            writer.add_scalar(name.replace("_", "/", 1), value, metrics.epoch)
