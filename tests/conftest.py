import os
import re
import shutil
import subprocess
from contextlib import contextmanager
from functools import partial

import pytest
import torch
from factories import CUSTOM_MODEL_SOURCE, create_class_files, write_file, write_files
from http_server import serve_files
from hypothesis import settings
from training_helpers import RUN_PATH, call_in_process, load_dataset

import leafbench
from leafbench.profiling.profiler import Profiler
from leafbench.runtime.worker_pool import WorkerPool
from leafbench.training import trainer

settings.register_profile("quick", max_examples=40, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def isolate_cache(tmp_path_factory):
    os.environ["LEAFBENCH_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    os.environ["HF_HUB_OFFLINE"] = "1"


@pytest.fixture(scope="session", autouse=True)
def limit_threads():
    """With one thread, a study trains in the test's process unless it passes `jobs`."""
    os.environ["OMP_NUM_THREADS"] = "1"
    torch.set_num_threads(1)


@pytest.fixture(scope="session")
def dataset_directory(tmp_path_factory):
    files = create_class_files("train/", 20) | create_class_files("test/", 6)
    return write_files(tmp_path_factory.mktemp("data") / "leaves", files)


@pytest.fixture(scope="session")
def custom_model_file(tmp_path_factory):
    return write_file(tmp_path_factory.mktemp("code") / "nets.py", CUSTOM_MODEL_SOURCE.encode())


@pytest.fixture(scope="session")
def run_tiny_study(dataset_directory, custom_model_file):
    """Return `compare` with defaults that make a run take under a second."""
    options = {"epochs": 3, "image_size": 32, "batch_size": 8, "device": "cpu"}
    return partial(leafbench.compare, dataset=dataset_directory, models=f"{custom_model_file}:tiny", **options)


@pytest.fixture(scope="session")
def dataset_32px(dataset_directory):
    return load_dataset(dataset_directory, 32)


@pytest.fixture(scope="session")
def finished_run(run_tiny_study, tmp_path_factory):
    """Return the directory of a trained `tiny` model. Tests must not modify it."""
    output_directory = tmp_path_factory.mktemp("finished") / "out"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("leafbench.experiments.study.build_report", lambda *_, **__: None)
        patch.setattr(Profiler, "record_costs", lambda *_: {})
        run_tiny_study(out=output_directory, epochs=8)
    return output_directory / RUN_PATH


@pytest.fixture
def empty_cache_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("LEAFBENCH_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def skip_report(monkeypatch):
    """Profile in the test's process, and render no figures."""
    monkeypatch.setattr(WorkerPool, "call", call_in_process)
    monkeypatch.setattr(WorkerPool, "start_servers", lambda *_: None)
    monkeypatch.setattr("leafbench.runtime.timing.THROUGHPUT_SECONDS", 0)
    monkeypatch.setattr("leafbench.experiments.study.build_report", lambda *_, **__: None)


@pytest.fixture
def interrupt_at_epoch():
    """Return a context manager in which training raises KeyboardInterrupt at the start of the given epoch."""

    @contextmanager
    def interrupt(interrupted_epoch):
        train_epoch = trainer.train_epoch

        def train_or_interrupt(step, loader, epoch, *arguments):
            if epoch == interrupted_epoch:
                raise KeyboardInterrupt
            return train_epoch(step, loader, epoch, *arguments)

        with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(trainer, "train_epoch", train_or_interrupt)
            yield

    return interrupt


@pytest.fixture
def change_cpu(monkeypatch):
    """Return a function that simulates a processor with the same name and a different cache size."""
    capabilities = dict(torch.cpu.get_capabilities())
    capabilities["l2_cache_size"] = capabilities.get("l2_cache_size", 0) + 2**19
    return lambda: monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: capabilities)


@pytest.fixture
def find_executable():
    """Return a function that locates a program. A missing program fails the test in CI, and skips it elsewhere."""

    def find(name):
        if not (path := shutil.which(name)):
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")
        return path

    return find


@pytest.fixture
def compile_tables(tmp_path, find_executable):
    """Return a function that compiles LaTeX sources in a two-column article, and returns the log's layout warnings."""

    def compile_sources(sources):
        preamble = r"\documentclass[twocolumn]{article}\usepackage{booktabs}\begin{document}"
        body = "\\clearpage\n".join(sources)
        (tmp_path / "paper.tex").write_text(preamble + body + r"\end{document}", encoding="utf-8")
        command = [find_executable("pdflatex"), "-halt-on-error", "-interaction=nonstopmode", "paper.tex"]
        process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace", timeout=120)
        assert process.returncode == 0, process.stdout[-1500:]
        return re.findall(r".*(?:Overfull|Float too large).*", process.stdout)

    return compile_sources


@pytest.fixture
def file_server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with serve_files() as server:
        yield server


@pytest.fixture
def hub_server(file_server, tmp_path, monkeypatch):
    """Return a loopback server that replaces the Hugging Face Hub, with an empty client cache."""
    constants = {
        "ENDPOINT": file_server.url,
        "HUGGINGFACE_CO_URL_TEMPLATE": file_server.url + "/{repo_id}/resolve/{revision}/{filename}",
        "HF_HUB_CACHE": str(tmp_path / "hub"),
        "HF_HUB_OFFLINE": False,
        "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
        "HF_HUB_DISABLE_TELEMETRY": True,
        "HF_HUB_ETAG_TIMEOUT": 10,
    }
    for name, value in constants.items():
        monkeypatch.setattr(f"huggingface_hub.constants.{name}", value)
    return file_server
