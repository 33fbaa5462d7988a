from pathlib import Path

import pytest

from leafbench import LeafbenchError
from leafbench.config.choices import FORMAT_BY_SUFFIX, infer_export_format
from leafbench.deployment.backends.registry import BACKENDS


def test_export_suffixes_match_backends():
    assert {backend.suffix: name for name, backend in BACKENDS.items()} == FORMAT_BY_SUFFIX


@pytest.mark.parametrize(
    ("name", "format", "expected"),
    [("a.XML", None, "openvino"), ("a.onnx", None, "onnx"), ("a", None, "onnx"), ("a", "openvino", "openvino")],
)
def test_infer_export_format_reads_suffix(name, format, expected):
    assert infer_export_format(Path(name), format, "--out") == expected


def test_infer_export_format_rejects_conflicting_suffix():
    with pytest.raises(LeafbenchError, match=r"For onnx, --out must end in \.onnx"):
        infer_export_format(Path("a.xml"), "onnx", "--out")
