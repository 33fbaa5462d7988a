"""The library leaves the caller's process-wide state unchanged."""

import json
import platform
import subprocess
import sys

import torch
from training_helpers import SUBPROCESS_TIMEOUT_SECONDS

# A new interpreter is needed to observe the first import.
STATE_PROBE_SOURCE = """
import hashlib, json, logging, sys
import torch

symbols = []
sys.addaudithook(lambda event, arguments: symbols.append(arguments[1]) if event == "ctypes.dlsym" else None)
logger_names = ["root", "leafbench", *logging.root.manager.loggerDict]

def print_state():
    print(json.dumps({
        "random_state": hashlib.sha256(torch.get_rng_state().numpy()).hexdigest(),
        "log_levels": [logging.root.manager.disable, *(logging.getLogger(name).level for name in logger_names)],
        "handler_counts": [len(logging.getLogger(name).handlers) for name in ("root", "leafbench")],
        "mallopt_count": symbols.count("mallopt"),
    }))

print_state()
import leafbench
print_state()
predictor = leafbench.load(sys.argv[1])
print_state()
predictor.predict(sys.argv[2])
print_state()
from leafbench.runtime.allocator import retain_freed_memory
with retain_freed_memory():
    print_state()
"""


def test_import_load_and_predict_preserve_process_state(finished_run, dataset_directory):
    command = [sys.executable, "-c", STATE_PROBE_SOURCE, finished_run, dataset_directory / "test"]
    output = subprocess.check_output(command, text=True, timeout=SUBPROCESS_TIMEOUT_SECONDS)
    initial, after_import, after_load, after_predict, control = map(json.loads, output.splitlines())
    assert after_import == initial
    assert after_load == initial
    assert after_predict == initial
    # The positive control shows that the probe detects mallopt.
    assert (control["mallopt_count"] > 0) == (platform.libc_ver()[0] == "glibc")


def test_compare_preserves_torch_random_state(run_tiny_study, skip_report, tmp_path):
    expected = torch.get_rng_state()
    run_tiny_study(out=tmp_path / "out", epochs=1)
    assert torch.equal(torch.get_rng_state(), expected)
