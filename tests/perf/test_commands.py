"""Benchmarks of whole commands, each in a new process, so that imports and every stage count."""

import os
import subprocess
import sys
from itertools import count


def run_command(*arguments, cache_directory):
    environment = os.environ | {"LEAFBENCH_CACHE": str(cache_directory)}
    subprocess.run([sys.executable, "-m", "leafbench", *arguments], env=environment, check=True, capture_output=True)


def test_run_command_with_empty_cache(benchmark, tmp_path):
    directories = (tmp_path / str(number) for number in count())

    def run_demo():
        directory = next(directories)
        run_command(
            "run",
            "--models",
            "efficientnet_b3,fa_unet",
            "--epochs",
            "1",
            "--out",
            directory / "out",
            cache_directory=directory / "cache",
        )
        return directory / "out"

    assert (benchmark.pedantic(run_demo, rounds=2) / "report.html").exists()
