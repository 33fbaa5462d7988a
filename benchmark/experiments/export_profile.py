"""`leafbench profile` on exported files."""

import logging
from collections.abc import Sequence
from os.path import commonpath
from pathlib import Path

import pandas as pd

from ..config.choices import FORMAT_BY_SUFFIX
from ..deployment.export_files import count_export_bytes
from ..deployment.predictor import load_predictor
from ..errors import LeafbenchError
from ..profiling.exported_files import PRELOADED_MODULES, build_latency_setup, measure_file_latency
from ..profiling.runtimes import check_runtime
from ..report.export_profile import build_export_profile_report
from ..runtime.worker_pool import WorkerPool
from ..storage.evaluation import EvaluationStore
from ..storage.run_store import RunStore
from ..storage.selection import ExportProfileRecord, ProfiledFile, SelectionStore
from ..utils.filesystem import lock_directory
from ..utils.formatting import escape_unprintable

# OpenVINO also reads ONNX. A file's weights decide between fp32 and int8.
_RUNTIMES_BY_FORMAT = {"onnx": ("onnx", "openvino", "openvino-bf16"), "openvino": ("openvino", "openvino-bf16")}

logger = logging.getLogger(__name__)


def profile_exports(paths: Sequence[Path], runtimes: Sequence[str], store: RunStore) -> pd.DataFrame:
    """Time each file on each of `runtimes`, or else on its format's own runtime."""
    if any(path.exists() for path in (store.study_path, store.profile_path, EvaluationStore(store).record_path)):
        raise LeafbenchError(
            f"{store.directory} contains other results, which would be overwritten. Choose another --out."
        )
    runtimes_by_path = {path: _resolve_runtimes(path, runtimes) for path in paths}
    metadata_by_path = {path: load_predictor(path).metadata for path in paths}
    files = []
    with WorkerPool(PRELOADED_MODULES) as pool:
        for (path, metadata), name in zip(metadata_by_path.items(), _name_files(list(metadata_by_path)), strict=True):
            for runtime in runtimes_by_path[path]:
                logger.info(f"Timing {name} on {runtime}")
                latency = measure_file_latency(pool, path, metadata.image_size, build_latency_setup(runtime))
                files.append(
                    ProfiledFile(
                        name=name,
                        model=metadata.model,
                        image_size=metadata.image_size,
                        size_bytes=count_export_bytes(path),
                        latency=latency,
                    )
                )
    with lock_directory(store.directory):
        SelectionStore(store).write_export_profile(ExportProfileRecord(profiled_files=files))
        return build_export_profile_report(store)


def _resolve_runtimes(path: Path, runtimes: Sequence[str]) -> Sequence[str]:
    valid_runtimes = _RUNTIMES_BY_FORMAT[FORMAT_BY_SUFFIX[path.suffix.lower()]]
    for runtime in runtimes:
        if runtime not in valid_runtimes:
            raise LeafbenchError(
                f"--runtime {runtime} does not apply to {path}. Use one of {', '.join(valid_runtimes)}."
            )
        check_runtime(runtime, "cpu")
    return runtimes or valid_runtimes[:1]


def _name_files(paths: Sequence[Path]) -> list[str]:
    """Return each path relative to the files' common directory, because records store no absolute path."""
    absolute_paths = [path.absolute() for path in paths]
    directory = commonpath([path.parent for path in absolute_paths])
    return [escape_unprintable(path.relative_to(directory).as_posix()) for path in absolute_paths]
