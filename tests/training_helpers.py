"""Helpers shared by the training, runtime and integration tests."""

import json
import signal
import subprocess
import sys
import threading
from contextlib import contextmanager

import pytest
import torch

from leafbench import cli
from leafbench.data.preparation import prepare_dataset
from leafbench.data.sources.registry import resolve_source
from leafbench.runtime.batch_loader import BatchLoader
from leafbench.runtime.device import autocast

CPU = torch.device("cpu")
# The first run of `run_tiny_study`, relative to its output directory.
RUN_PATH = "runs/nets.py_tiny/seed-0"
SUBPROCESS_TIMEOUT_SECONDS = 600


def load_dataset(directory, image_size):
    return prepare_dataset(resolve_source(str(directory)), None, image_size).dataset


def load_first_batch(dataset, image_indices, batch_size):
    return next(BatchLoader(dataset, image_indices, CPU)(batch_size))


def read_json(path):
    return json.loads(path.read_text())


def write_json(path, values):
    path.write_text(json.dumps(values))


def read_artifacts(output_directory):
    """Return the contents of the weights and predictions files of the run at `RUN_PATH`."""
    return [(output_directory / RUN_PATH / name).read_bytes() for name in ("model.safetensors", "predictions.csv")]


def truncate_content(content):
    return content[:-9]


def flip_bit(content):
    return content[:-9] + bytes([content[-9] ^ 1]) + content[-8:]


def erase_content(content):
    return b""


CORRUPTIONS = [truncate_content, flip_bit, erase_content]


def run_cli(*arguments):
    """Run the command line in this process, and return `SystemExit.code`: an exit status or an error message."""
    with pytest.raises(SystemExit) as exit_info:
        cli.main(list(map(str, arguments)))
    return exit_info.value.code


def build_run_arguments(dataset_directory, model_file, output_directory, function_names=("tiny",), epochs=3):
    """Return the command-line arguments that are equivalent to `run_tiny_study`."""
    options = f"--epochs {epochs} --image-size 32 --batch-size 8 --device cpu".split()
    models = ",".join(f"{model_file}:{name}" for name in function_names)
    return ["run", "--dataset", str(dataset_directory), "--models", models, "--out", str(output_directory), *options]


@contextmanager
def start_cli_process(arguments, *, wait_for):
    """Yield the process once it has logged `wait_for`. It is killed on timeout, which ends any read of its stderr."""
    with subprocess.Popen(
        [sys.executable, "-m", "leafbench", *arguments],
        stderr=subprocess.PIPE,
        text=True,
        # A shell's background jobs ignore SIGINT, and child processes inherit that disposition.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        watchdog = threading.Timer(SUBPROCESS_TIMEOUT_SECONDS, process.kill)
        watchdog.start()
        try:
            assert any(wait_for in line for line in process.stderr), f"the process ended before logging {wait_for!r}"
            yield process
            process.wait()
            assert not watchdog.finished.is_set(), f"the process timed out after {SUBPROCESS_TIMEOUT_SECONDS} s"
        finally:
            watchdog.cancel()
            process.kill()


def compute_relative_error(actual_tensors, expected_tensors):
    """Return the L2 norm of the difference over all tensors, divided by the norm of `expected_tensors`."""
    pairs = [(a.float(), b.float()) for a, b in zip(actual_tensors, expected_tensors, strict=True)]
    squared_error = sum((actual - expected).square().sum() for actual, expected in pairs)
    return (squared_error / sum(expected.square().sum() for _, expected in pairs)).sqrt()


def compute_output_and_gradients(module, inputs, context, dtype=torch.float32):
    """Return the output within `context`, then the gradients of `inputs` and of each parameter."""
    with context, autocast(CPU, dtype):
        output = module(inputs)
    weights = torch.randn(output.shape, generator=torch.Generator().manual_seed(0))
    return [output, *torch.autograd.grad((output * weights).sum(), [inputs, *module.parameters()])]


def call_in_process(_pool, function, *_, **__):
    """Replaces `WorkerPool.call`, to save the start of a server."""
    return function()
