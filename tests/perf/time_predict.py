"""Prints the latency that the out-of-distribution detector adds to a run, and the duration of `predict`.

Run it on an idle machine. It covers the run in torch and its ONNX and OpenVINO exports.
"""

import argparse
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch

import leafbench
from leafbench.data.decoding import decode_image
from leafbench.deployment.backends.base import to_model_input
from leafbench.deployment.backends.registry import BACKENDS
from leafbench.deployment.image_inputs import iterate_image_inputs
from leafbench.deployment.predictor import Predictor
from leafbench.deployment.torch_model import TorchModel, attach_detector
from leafbench.runtime.allocator import retain_freed_memory
from leafbench.runtime.model_loading import load_model
from leafbench.storage.run_store import RunStore

# Sessions of one file differ in speed by their memory layout, so each comparison uses several.
SESSION_COUNT, CALLS_PER_BLOCK = 5, 5


def measure_seconds(function, count=1):
    """Return the median duration of `count` calls."""
    durations = []
    for _ in range(count):
        start = time.perf_counter()
        function()
        durations.append(time.perf_counter() - start)
    return np.median(durations)


def print_overhead(runtime, function_pairs, seconds):
    """Alternate between the calls without and with the detector, so that drift affects both."""
    medians = []
    for functions in function_pairs:
        blocks, deadline = [], time.monotonic() + seconds / len(function_pairs)
        while len(blocks) < 3 or time.monotonic() < deadline:
            blocks.append([measure_seconds(function, CALLS_PER_BLOCK) for function in functions])
        medians.append(np.median(blocks, axis=0))
    plain, scored = np.transpose(medians)
    overheads = scored / plain - 1
    print(
        f"{runtime}: {1000 * np.median(plain):.3f} ms without the detector, {1000 * np.median(scored):.3f} ms with it: "
        f"{np.median(overheads):+.1%} ({overheads.min():+.1%} to {overheads.max():+.1%})",
        flush=True,
    )


def print_overheads(run, image_path, directory, seconds):
    model, record = load_model(run)
    size, models = record.metadata.image_size, (model, attach_detector(model, run, record))
    pixels = decode_image(image_path.read_bytes(), size)[None].copy()
    paths = directory / "plain.onnx", directory / "scored.onnx"
    for module, path in zip(models, paths, strict=True):
        BACKENDS["onnx"].trace_model(module, size, "", path)

    def load_torch_model(index):
        return TorchModel(models[index], size, torch.device("cpu")).compute_outputs

    # With more threads, the idle session's spinning pool would slow the other session.
    def load_export(backend, index):
        session = backend.load_session(paths[index], thread_count=1)
        return lambda batch: session.compute_outputs(to_model_input(batch))

    loaders = {"torch": load_torch_model}
    loaders |= {f"{name}, one thread": partial(load_export, backend) for name, backend in BACKENDS.items()}
    for runtime, load in loaders.items():
        forward_passes = [[partial(load(index), pixels) for index in (0, 1)] for _ in range(SESSION_COUNT)]
        print_overhead(f"{runtime}, forward pass", forward_passes, seconds)
        predictions = [
            [partial(Predictor(record.metadata, forward.func).predict, image_path) for forward in pair]
            for pair in forward_passes
        ]
        print_overhead(f"{runtime}, Predictor.predict", predictions, seconds)


def print_durations(name, model_path, images_directory, image_paths):
    def run_command(images):
        command = [sys.executable, "-m", "leafbench", "predict", model_path, images]
        subprocess.run(command, check=True, capture_output=True)

    one, count = measure_seconds(partial(run_command, image_paths[0]), 3), len(image_paths)
    many = measure_seconds(partial(run_command, images_directory))
    print(f"{name}, command: one image {one:.2f} s, {count:,} images {many:.1f} s", flush=True)
    predict = leafbench.load(model_path).predict
    one, many = measure_seconds(partial(predict, image_paths[0]), 21), measure_seconds(partial(predict, image_paths))
    print(f"{name}, Python: one image {1000 * one:.1f} ms, {count:,} images {many:.1f} s", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("images", type=Path, help="a directory of images")
    parser.add_argument("--data", type=Path, help="the run's data set, if it has moved")
    parser.add_argument("--seconds", type=float, default=10, help="the duration of each latency comparison")
    parser.add_argument("--overhead-only", action="store_true")
    arguments = parser.parse_args()
    run, image_paths = RunStore.find_run(arguments.run), [x.source for x in iterate_image_inputs(arguments.images)]
    with TemporaryDirectory() as directory, retain_freed_memory():
        print_overheads(run, image_paths[0], Path(directory), arguments.seconds)
        if not arguments.overhead_only:
            print_durations("run", run.path, arguments.images, image_paths)
            for name in BACKENDS:
                path = leafbench.export(run.path, Path(directory, name), format=name, data=arguments.data).path
                print_durations(name, path, arguments.images, image_paths)


if __name__ == "__main__":
    main()
