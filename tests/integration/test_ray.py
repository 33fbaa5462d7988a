"""Runs on Ray clusters that the tests start on the loopback interface."""

import os
import threading
import time
from unittest.mock import Mock

import psutil
import pytest
import torch
from factories import CUSTOM_MODEL_SOURCE, write_file

from leafbench import LeafbenchError
from leafbench.config.run_options import RunOptions
from leafbench.experiments.executors.base import ExecutionContext
from leafbench.experiments.executors.ray_cluster import RayExecutor, connect_to_cluster, disable_dashboard, import_ray
from leafbench.experiments.scheduling import Schedule
from leafbench.runtime.worker_pool import WorkerPool

TIMEOUT_SECONDS = 120
# On the failing node, this model creates a marker file and blocks until the node is killed.
BLOCKING_MODEL_SOURCE = f"""
import os, pathlib, time
def blocking(num_classes):
    if marker_path := os.environ.get("FAILING_NODE_MARKER"):
        pathlib.Path(marker_path).touch()
        time.sleep({TIMEOUT_SECONDS})
    return tiny(num_classes)
"""


@pytest.fixture
def single_thread():
    original_thread_count = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(original_thread_count)


def kill_node_when_file_exists(node, path):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while time.monotonic() < deadline:
        if path.exists():
            node.kill_all_processes(check_alive=False, allow_graceful=False)
            return
        time.sleep(0.1)


def test_ray_executor_retries_run_of_lost_node_and_matches_local_run(
    run_tiny_study, skip_report, single_thread, tmp_path, monkeypatch
):
    marker_path = tmp_path / "started"
    model = f"{write_file(tmp_path / 'nets.py', (CUSTOM_MODEL_SOURCE + BLOCKING_MODEL_SOURCE).encode())}:blocking"
    import_ray("local")
    from ray.cluster_utils import Cluster

    assert os.environ["RAY_USAGE_STATS_ENABLED"] == "0"
    node_options = {"node_ip_address": "127.0.0.1", "object_store_memory": 10**8}
    with disable_dashboard():
        cluster = Cluster(True, head_node_args={"num_cpus": 0, "include_dashboard": False, **node_options})
    try:
        cluster.add_node(num_cpus=1, **node_options)
        with monkeypatch.context() as patch:
            patch.setenv("FAILING_NODE_MARKER", str(marker_path))
            failing_node = cluster.add_node(num_cpus=1, **node_options)
        threading.Thread(target=kill_node_when_file_exists, args=(failing_node, marker_path), daemon=True).start()
        summary = run_tiny_study(models=model, seeds=2, cluster=cluster.address, out=tmp_path / "cluster")
    finally:
        cluster.shutdown()
    assert marker_path.exists() and summary["seeds"].tolist() == [2]
    run_tiny_study(models=model, seeds=2, out=tmp_path / "local")
    actual, expected = (
        [path.read_text() for path in sorted((tmp_path / name).rglob("predictions.csv"))]
        for name in ("cluster", "local")
    )
    assert len(actual) == 2 and actual == expected


def test_local_cluster_has_no_dashboard_and_listens_only_on_loopback():
    with connect_to_cluster("local"):
        processes = psutil.Process().children(recursive=True)
        arguments = [argument for process in processes for argument in process.cmdline()[:3]]
        connections = [connection for process in processes for connection in process.net_connections("tcp")]
    listening_addresses = {connection.laddr.ip for connection in connections if connection.status == psutil.CONN_LISTEN}
    assert not any(argument.endswith("dashboard.py") for argument in arguments)
    assert listening_addresses and listening_addresses <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}


def test_connect_to_cluster_names_token_error(monkeypatch):
    ray = import_ray("local")
    monkeypatch.setattr(ray, "init", Mock(side_effect=ray.exceptions.AuthenticationError("no token")))
    with (
        pytest.raises(LeafbenchError, match=r"needs an authentication token.*ray get-auth-token"),
        connect_to_cluster("127.0.0.1:6379"),
    ):
        pass


@pytest.mark.parametrize(("device_name", "expected"), [("CPU", "cpu"), ("cpu", "cpu"), (None, "cuda")])
def test_ray_executor_uses_gpus_unless_device_is_cpu(monkeypatch, device_name, expected):
    executor = RayExecutor(ExecutionContext(RunOptions(cluster="local", device=device_name), Schedule(), WorkerPool()))
    monkeypatch.setattr(executor.ray, "nodes", lambda: [{"Alive": True, "Resources": {"CPU": 2, "GPU": 1}}])
    assert executor._select_resources()[0] == expected
