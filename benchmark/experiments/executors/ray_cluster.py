"""Executes runs on a Ray cluster, one device each. Images and results pass through Ray's object store."""

import logging
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import numpy as np
import torch

from ...data.dataset import Dataset
from ...data.decoding import Pixels
from ...data.splits import Indices
from ...errors import LeafbenchError
from ...runtime.allocator import retain_freed_memory
from ...runtime.device import resolve_device
from ...storage.run_directory import RunDirectory
from ...storage.run_store import RunStore
from ...utils.dependencies import import_optional
from ...utils.formatting import strip_absolute_paths
from ...utils.logging import log_to_stderr
from ..run import try_execute_run
from ..run_spec import RunSpec
from .base import ExecutionContext

IMAGES_PER_SHARD = 256
MAX_RETRIES = 3

logger = logging.getLogger(__name__)


def import_ray(address: str) -> Any:
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    if address == "local":
        # Ray's ports execute any code sent to them. This setting binds them to 127.0.0.1.
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
    return import_optional("ray", extra="ray", purpose="--cluster")


def disable_dashboard() -> AbstractContextManager[object]:
    """Ray 2.61 starts its dashboard process despite include_dashboard=False, and it queries cloud metadata servers."""
    return patch("ray._private.services.start_api_server", return_value=("", None))


@contextmanager
def connect_to_cluster(address: str) -> Iterator[None]:
    ray = import_ray(address)
    if ray.is_initialized():
        yield
        return
    try:
        with disable_dashboard():
            ray.init(address, logging_level=logging.ERROR)
    except ray.exceptions.AuthenticationError as error:
        raise LeafbenchError(
            f"The Ray cluster at {address} needs an authentication token, and this machine's is missing or different. "
            "Run `ray get-auth-token` on the head node, and save the token in ~/.ray/auth_token or RAY_AUTH_TOKEN. "
            "If the cluster was started with RAY_AUTH_MODE=disabled, set that here too."
        ) from error
    except (ConnectionError, ValueError, RuntimeError) as error:
        raise LeafbenchError(f"No Ray cluster responds at {address}. Start one, or use --cluster local.") from error
    try:
        yield
    finally:
        ray.shutdown()


@dataclass
class ObjectStoreReader:
    """Reads decoded images from Ray's object store. Each node fetches a shard once and maps it without copying."""

    shard_references: list[Any]
    size: int

    def read(self, indices: Indices) -> Pixels:
        import ray

        shard_indices, rows = np.divmod(indices, IMAGES_PER_SHARD)
        shards = ray.get([self.shard_references[index] for index in shard_indices])
        return np.stack([shard[row] for shard, row in zip(shards, rows, strict=True)])


class RayExecutor:
    def __init__(self, context: ExecutionContext) -> None:
        options = context.options
        self.address = str(options.cluster)
        # Ray also counts GPUs that torch cannot use.
        has_unusable_gpus = torch.cuda.device_count() > 0 and resolve_device(options.device).type != "cuda"
        self.allows_gpus = str(options.device).lower() != "cpu" and not has_unusable_gpus
        self.ray = import_ray(self.address)
        self._connection = ExitStack()
        self._resources: tuple[str, int] | None = None
        # All splits of a study index the same images, so each image size is stored once.
        self._readers: dict[int, ObjectStoreReader] = {}

    def execute_runs(self, runs: list[RunSpec], store: RunStore) -> Iterator[RunSpec]:
        if not runs:
            return
        if self._resources is None:
            self._connection.enter_context(connect_to_cluster(self.address))
            self._resources = self._select_resources()
        device_name, thread_count = self._resources
        resources = {"num_cpus": thread_count, "num_gpus": int(device_name == "cuda")}
        task = self.ray.remote(**resources, max_retries=MAX_RETRIES, max_calls=1)(_execute_on_worker)
        futures = {}
        for spec in runs:
            if (size := spec.dataset.images.size) not in self._readers:
                self._readers[size] = self._put_images(spec.dataset)
            remote_spec = replace(spec, dataset=replace(spec.dataset, images=self._readers[size]))
            futures[task.remote(remote_spec, device_name, thread_count)] = spec
        while futures:
            (future,), _ = self.ray.wait(list(futures))
            spec = futures.pop(future)
            directory = spec.get_directory(store)
            try:
                files = self.ray.get(future)
                directory.remove_unfinished_run_files()
                directory.write_files(files)
            except self.ray.exceptions.RayError as error:
                directory.write_failure(
                    strip_absolute_paths(
                        f"the Ray task failed: {type(error).__name__}: {str(error).strip().splitlines()[-1]}"
                    )
                )
            logger.info(f"[{len(runs) - len(futures)}/{len(runs)}] {spec.label}")
            yield spec

    def close(self) -> None:
        self._readers.clear()
        self._connection.close()

    def _select_resources(self) -> tuple[str, int]:
        """Return the device type and the number of threads for each run."""
        nodes = [node["Resources"] for node in self.ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]
        if not nodes:
            raise LeafbenchError("The Ray cluster has no worker with a CPU. Add one with `ray start --address`.")
        if self.allows_gpus and any(node.get("GPU") for node in nodes):
            logger.info(f"Cluster: {len(nodes)} nodes; each run uses one GPU.")
            return "cuda", 1
        # The exact result depends on the number of threads, so all runs use the same.
        thread_count = min(torch.get_num_threads(), *(int(node["CPU"]) for node in nodes))
        logger.info(f"Cluster: {len(nodes)} nodes; each run uses {thread_count} CPU threads.")
        return "cpu", thread_count

    def _put_images(self, dataset: Dataset) -> ObjectStoreReader:
        image_count = len(dataset.paths)
        shards = np.split(np.arange(image_count), range(IMAGES_PER_SHARD, image_count, IMAGES_PER_SHARD))
        return ObjectStoreReader([self.ray.put(dataset.images.read(shard)) for shard in shards], dataset.images.size)


def _execute_on_worker(spec: RunSpec, device_name: str, thread_count: int) -> dict[str, bytes]:
    torch.set_num_threads(thread_count)
    with log_to_stderr(), retain_freed_memory(), TemporaryDirectory() as path:
        logger.info(f"Starting {spec.label}")
        try_execute_run(spec, directory := RunDirectory(Path(path)), resolve_device(device_name))
        return directory.read_files()
