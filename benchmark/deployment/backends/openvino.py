"""Export to OpenVINO's format by way of ONNX, and inference on OpenVINO."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any
from xml.etree import ElementTree

from ...utils.dependencies import import_optional
from ...utils.hashing import hash_file
from .base import CHECKSUM_KEY, METADATA_KEY, ExportSession, Quantization
from .onnx import OnnxBackend

if TYPE_CHECKING:
    from torch import nn


class OpenVinoBackend:
    name, suffix = "openvino", ".xml"
    precisions: tuple[str, ...] = ("fp32", "bf16", "int8")

    def import_runtime(self) -> Any:
        # OpenVINO sends telemetry on import, and falls back to a stub if this package cannot be imported.
        sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]
        return import_optional("openvino", extra="openvino", purpose="OpenVINO")

    def trace_model(self, model: "nn.Module", image_size: int, metadata: str, path: Path) -> None:
        OnnxBackend().trace_model(model, image_size, metadata, path)

    def write_model(self, traced_path: Path, metadata: str, path: Path, quantization: Quantization | None) -> None:
        openvino, onnx_path = self.import_runtime(), traced_path.with_name("converted.onnx")
        OnnxBackend().write_model(traced_path, metadata, onnx_path, quantization)
        model = openvino.Core().read_model(onnx_path)
        model.set_rt_info(metadata, METADATA_KEY)
        openvino.save_model(model, path, compress_to_fp16=False)
        # The checksum goes into the .xml file, so the second call writes the same .bin file.
        model.set_rt_info(hash_file(path.with_suffix(".bin")), CHECKSUM_KEY)
        openvino.save_model(model, path, compress_to_fp16=False)

    def replace_metadata(self, path: Path, metadata: str) -> None:
        # `save_model` would overwrite the .bin file that `read_model` has mapped into memory.
        tree = ElementTree.parse(path)
        for element in tree.findall(f"rt_info//{METADATA_KEY}"):
            element.set("value", metadata)
        tree.write(path, encoding="utf-8", xml_declaration=True)

    def has_intact_weights(self, path: Path) -> bool:
        model = self.import_runtime().Core().read_model(path)
        if not model.has_rt_info(CHECKSUM_KEY):
            return True
        return bool(model.get_rt_info(CHECKSUM_KEY).astype(str) == hash_file(path.with_suffix(".bin")))

    def load_session(self, path: Path, precision: str = "fp32", thread_count: int = 0) -> ExportSession:
        core = self.import_runtime().Core()
        model = core.read_model(path)
        metadata = model.get_rt_info(METADATA_KEY).astype(str) if model.has_rt_info(METADATA_KEY) else None
        # A static shape is the fastest.
        model.reshape([1, *model.input().partial_shape[1:]])
        config = {
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_PRECISION_HINT": "bf16" if precision == "bf16" else "f32",
            "INFERENCE_NUM_THREADS": thread_count,
        }
        request = core.compile_model(model, "CPU", config).create_infer_request()
        return ExportSession(lambda image: request.infer(image).to_tuple(), metadata)
