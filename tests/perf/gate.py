"""Compares the benchmarks with the baseline for the current hardware. The first run, or `--save`, saves one."""

import json
import subprocess
import sys
from pathlib import Path

import torch

from leafbench.runtime.device import describe_hardware, resolve_device
from leafbench.utils.hashing import hash_json

ALLOWED_SLOWDOWN = "min:25%"


def read_benchmark_names(path):
    return {benchmark["name"] for benchmark in json.loads(path.read_text())["benchmarks"]}


def main(arguments):
    # pytest-benchmark's storage key does not include the CPU model.
    hardware = describe_hardware(resolve_device(None)).model_dump()
    directory = Path(".benchmarks", hash_json([hardware, torch.__version__]))
    directory.mkdir(parents=True, exist_ok=True)
    baseline_path, latest_path = directory / "baseline.json", directory / "latest.json"
    should_save = "--save" in arguments or not baseline_path.exists()
    command = [
        sys.executable,
        "-m",
        "pytest",
        "tests/perf",
        f"--benchmark-json={latest_path}",
        "--benchmark-columns=min,max",
    ]
    if not should_save:
        command += [f"--benchmark-compare={baseline_path.resolve()}", f"--benchmark-compare-fail={ALLOWED_SLOWDOWN}"]
    if exit_code := subprocess.call(command):
        return exit_code
    if should_save:
        latest_path.replace(baseline_path)
        print(f"Saved the baseline {baseline_path}")
    elif unmatched := read_benchmark_names(latest_path) ^ read_benchmark_names(baseline_path):
        return f"Added or removed since the baseline: {', '.join(sorted(unmatched))}. Run `tox -e perf -- --save`."
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
