"""Export to ONNX, and inference on ONNX Runtime."""

import hashlib
import logging
import os
import shutil
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ...errors import LeafbenchError
from ...utils.dependencies import import_optional
from ...utils.hashing import hash_file
from .base import CHECKSUM_KEY, METADATA_KEY, ExportSession, ModelOutputs, Quantization

if TYPE_CHECKING:
    from torch import nn

_DIGEST_LENGTH = 64
# The key and the digest, with a protobuf tag byte and a length byte for each and for their entry.
_CHECKSUM_ENTRY_LENGTH = len(CHECKSUM_KEY) + _DIGEST_LENGTH + 3 * 2


class OnnxBackend:
    name, suffix = "onnx", ".onnx"
    precisions: tuple[str, ...] = ("fp32", "int8")

    def import_runtime(self) -> Any:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        runtime = import_optional("onnxruntime", extra="onnx", purpose="ONNX")
        runtime.disable_telemetry_events()
        return runtime

    def trace_model(self, model: "nn.Module", image_size: int, metadata: str, path: Path) -> None:
        import torch

        import_optional("onnxscript", extra="onnx", purpose="Export")
        try:
            with _suppress_warnings():
                program = torch.onnx.export(
                    model.eval(),
                    (torch.zeros(2, 3, image_size, image_size),),
                    input_names=["images"],
                    output_names=ModelOutputs._fields,
                    dynamic_shapes=({0: torch.export.Dim.AUTO},),
                    verbose=False,
                )
        except torch.onnx.OnnxExporterError as error:
            cause = str(error.__cause__ or error).strip().partition("\n")[0]
            raise LeafbenchError(f"torch cannot export this model to ONNX: {cause}") from error
        assert program is not None
        program.model.metadata_props[METADATA_KEY] = metadata
        # Node metadata contains stack traces with absolute paths.
        for node in program.model.graph.all_nodes():
            node.metadata_props.clear()
        program.save(path, external_data=False)

    def write_model(self, traced_path: Path, metadata: str, path: Path, quantization: Quantization | None) -> None:
        if quantization is None:
            shutil.copyfile(traced_path, path)
        else:
            self._quantize_model(traced_path, path, quantization)
        self._append_checksum(path)

    def replace_metadata(self, path: Path, metadata: str) -> None:
        onnx = import_optional("onnx", extra="onnx", purpose="Export")
        model = onnx.load(path)
        properties = {entry.key: entry.value for entry in model.metadata_props if entry.key != CHECKSUM_KEY}
        onnx.helper.set_model_props(model, properties | {METADATA_KEY: metadata})
        onnx.save(model, path)
        self._append_checksum(path)

    def _append_checksum(self, path: Path) -> None:
        # Concatenated protobuf messages parse as one, so a final metadata entry can hold the preceding bytes' digest.
        checksum = import_optional("onnx", extra="onnx", purpose="Export").ModelProto()
        checksum.metadata_props.add(key=CHECKSUM_KEY, value=hash_file(path))
        with path.open("ab") as file:
            file.write(checksum.SerializeToString())

    def has_intact_weights(self, path: Path) -> bool:
        content = memoryview(path.read_bytes())
        body, entry = content[:-_CHECKSUM_ENTRY_LENGTH], bytes(content[-_CHECKSUM_ENTRY_LENGTH:])
        return CHECKSUM_KEY.encode() not in entry or entry.endswith(hashlib.sha256(body).hexdigest().encode())

    def _quantize_model(self, traced_path: Path, path: Path, quantization: Quantization) -> None:
        quantizer = self._import_quantizer()
        graph = import_optional("onnx", extra="onnx", purpose="int8").load(traced_path).graph
        convolutions = [node.name for node in graph.node if node.op_type == "Conv"]
        feeds = iter([{"images": np.ascontiguousarray(image[None])} for image in quantization.calibration_images])

        class CalibrationReader:
            def get_next(self) -> dict[str, NDArray[Any]] | None:
                return next(feeds, None)

        with _suppress_warnings():
            quantizer.quantize_static(
                traced_path,
                path,
                CalibrationReader(),
                per_channel=True,
                # With 8-bit weights, sums saturate on x86 CPUs without VNNI, so predictions would depend on the CPU.
                reduce_range=True,
                activation_type=quantizer.QuantType.QUInt8,
                op_types_to_quantize=["Conv"],
                # The first convolutions are the most sensitive to quantization.
                nodes_to_exclude=convolutions[: round(quantization.float_fraction * len(convolutions))],
                extra_options={
                    # A float output lets the runtime fuse the following activation.
                    "OpTypesToExcludeOutputQuantization": ["Conv"],
                    "QuantizeBias": False,
                    # The range over all images would spend most quantization levels on outliers.
                    "CalibMovingAverage": True,
                },
            )

    def load_session(self, path: Path, precision: str = "fp32", thread_count: int = 0) -> ExportSession:
        runtime = self.import_runtime()
        options = runtime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = thread_count, 3
        session = runtime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        metadata = session.get_modelmeta().custom_metadata_map.get(METADATA_KEY)
        return ExportSession(lambda image: session.run(None, {"images": image}), metadata)

    def _import_quantizer(self) -> Any:
        self.import_runtime()
        return import_optional("onnxruntime.quantization", extra="onnx", purpose="int8")


@contextmanager
def _suppress_warnings() -> Iterator[None]:
    """Silence the exporters' warnings, which users cannot act on."""
    previous_level = logging.root.manager.disable
    logging.disable(max(previous_level, logging.WARNING))
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(previous_level)
