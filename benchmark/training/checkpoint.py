"""Checkpoints and weight files, in safetensors format so that loading them executes no code."""

import json
import logging
import zlib
from pathlib import Path
from typing import Any

import torch
from pydantic import BaseModel
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file

from ..storage.migrations import FORMAT_VERSION, check_format_version, migrate_record
from ..storage.schemas import EpochMetrics, HardwareInfo
from ..utils.filesystem import write_atomically
from .train_step import TrainStep, Weights

# On a GPU, writing a checkpoint can take longer than an epoch.
CUDA_CHECKPOINT_INTERVAL_SECONDS = 60
# The weights and Adam's two moments are copied, checksummed and written at about this rate.
WEIGHT_BYTES_PER_SECOND = 200e6
MAX_WRITE_TIME_FRACTION = 0.05

logger = logging.getLogger(__name__)


class TrainingState(BaseModel):
    """The non-tensor part of a checkpoint, stored as JSON under the metadata key "progress"."""

    micro_batch: int
    history: list[EpochMetrics] = []
    kept_epoch: int = 0
    uses_sgd: bool = False
    shared_device: bool = False
    hardware: HardwareInfo | None = None
    changed_hardware: bool = False
    scaler: dict[str, Any] = {}


def estimate_write_seconds(trained_bytes: int) -> float:
    return trained_bytes / WEIGHT_BYTES_PER_SECOND


def select_checkpoint_interval(step: TrainStep) -> float:
    """Return the minimum seconds between checkpoints. One that takes under a second is written after every epoch."""
    if step.device.type == "cuda":
        return CUDA_CHECKPOINT_INTERVAL_SECONDS
    write_seconds = estimate_write_seconds(step.trained_bytes)
    return write_seconds / MAX_WRITE_TIME_FRACTION if write_seconds > 1 else 0


def write_tensors(path: Path, tensors: Weights, metadata: dict[str, str] | None = None) -> None:
    with write_atomically(path) as temporary_path:
        try:
            save_file(tensors, temporary_path, metadata)
        except SafetensorError as error:
            raise OSError(f"{path.name} cannot be written: {error}") from error


def save_checkpoint(path: Path, step: TrainStep, state: TrainingState, best_weights: Weights) -> None:
    state.uses_sgd, state.scaler = step.uses_sgd, step.scaler.state_dict()
    sections = step.state_dict() | {"best": best_weights}
    tensors = {f"{section}/{name}": tensor for section, values in sections.items() for name, tensor in values.items()}
    state_json = json.dumps(state.model_dump())
    checksum = _compute_checksum(tensors, state_json)
    write_tensors(path, tensors, {"format_version": str(FORMAT_VERSION), "progress": state_json, "crc": checksum})


def load_checkpoint(path: Path, step: TrainStep) -> tuple[TrainingState, Weights]:
    """Restore `step`, and return the state and the best weights. Without a valid checkpoint, return initial ones."""
    if not path.exists():
        return TrainingState(micro_batch=step.micro_batch_size), {}
    try:
        state, sections = _read_checkpoint(path)
    except (SafetensorError, KeyError, ValueError):
        logger.warning("  The checkpoint is corrupt, so this run restarts from the first epoch.")
        return TrainingState(micro_batch=step.micro_batch_size), {}
    best_weights = sections.pop("best", {})
    step.micro_batch_size = state.micro_batch = min(state.micro_batch, step.micro_batch_size)
    if state.scaler:
        step.scaler.load_state_dict(state.scaler)
    if state.uses_sgd:
        step.switch_to_sgd()
    step.load_state_dict(sections)
    return state, best_weights


def _read_checkpoint(path: Path) -> tuple[TrainingState, dict[str, Weights]]:
    with safe_open(path, "pt") as file:
        metadata = file.metadata() or {}
        check_format_version(version := int(metadata["format_version"]), path)
        tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
    if _compute_checksum(tensors, metadata["progress"]) != metadata["crc"]:
        raise ValueError("checksum mismatch")
    sections: dict[str, Weights] = {}
    for key, tensor in tensors.items():
        section, _, name = key.partition("/")
        sections.setdefault(section, {})[name] = tensor
    values = migrate_record(json.loads(metadata["progress"]), TrainingState, version)
    return TrainingState.model_validate(values), sections


def _compute_checksum(tensors: Weights, state_json: str) -> str:
    crc = zlib.crc32(state_json.encode())
    for name in sorted(tensors):
        crc = zlib.crc32(tensors[name].reshape(-1).view(torch.uint8).numpy().data, zlib.crc32(name.encode(), crc))
    return str(crc)
