import importlib
import sys

import pytest
import torch
from factories import write_file
from torch import nn

from leafbench import LeafbenchError
from leafbench.models.custom import create_function_spec
from leafbench.models.identity import identify_model
from leafbench.models.registry import get_model

MODULE_SOURCE = """
from dataclasses import dataclass
from torch import nn

@dataclass
class Config:
    scale: float = 2.0

CONFIG = Config()

def scale(x):
    return CONFIG.scale * x

class Net(nn.Module):
    def forward(self, x):
        return scale(x)

def build(num_classes):
    return Net()
"""


def identify(function):
    return identify_model(create_function_spec("net", function), 3, 32, pretrained=True)


@pytest.fixture
def import_source(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def import_module(source):
        write_file(tmp_path / "digest_subject.py", source.encode())
        sys.modules.pop("digest_subject", None)
        importlib.invalidate_caches()
        return importlib.import_module("digest_subject")

    yield import_module
    sys.modules.pop("digest_subject", None)


@pytest.mark.parametrize(("old", "new"), [("* x", "* x.abs()"), ("2.0", "30.0"), ("scale(x)\n", "scale(-x)\n")])
def test_code_digest_follows_helpers_globals_and_layers(import_source, old, new):
    sources = (MODULE_SOURCE, "# A comment elsewhere.\n" + MODULE_SOURCE, MODULE_SOURCE.replace(old, new))
    first, same, other = (identify(import_source(source).build).code_digest for source in sources)
    assert first == same != other


def test_code_digest_describes_imported_code_after_file_edit(import_source, tmp_path):
    edited_source = MODULE_SOURCE.replace("* x", "* x.abs()")
    stale_module = import_source(MODULE_SOURCE)
    write_file(tmp_path / "digest_subject.py", edited_source.encode())
    assert identify(stale_module.build).code_digest != identify(import_source(edited_source).build).code_digest


def test_code_digest_follows_closure_values():
    def create_builder(slope):
        class Net(nn.Module):
            def forward(self, x):
                return slope * x

        return lambda num_classes: Net()

    first, same, other = (identify(create_builder(slope)).code_digest for slope in (0.1, 0.1, 0.2))
    assert first == same != other


def test_code_digest_is_independent_of_python_version(import_source, tmp_path):
    """Stored runs depend on these golden values, which hold under every Python version."""
    path = write_file(tmp_path / "net.py", MODULE_SOURCE.encode())
    file_digest = identify_model(get_model(f"{path}:build"), 3, 32, pretrained=True).code_digest
    assert (identify(import_source(MODULE_SOURCE).build).code_digest, file_digest) == (
        "a3cd8b5426148774",
        "2d6a4c53aecb2f28",
    )


def test_function_that_seeds_torch_is_not_pretrained():
    def build(num_classes, manual_seed=torch.manual_seed):
        manual_seed(0)
        return nn.Sequential(nn.Conv2d(3, 4, 3), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(4, num_classes))

    assert not identify(build).has_pretrained_weights


def test_layout_separates_loaded_layers_from_new_block():
    weights = nn.Conv2d(3, 4, 3).state_dict()

    def build(num_classes):
        (stem := nn.Conv2d(3, 4, 3)).load_state_dict(weights)
        block = nn.Conv2d(4, 4, 1), nn.BatchNorm2d(4), nn.AdaptiveAvgPool2d(1), nn.Flatten()
        return nn.Sequential(stem, *block, nn.Linear(4, num_classes))

    layout = identify(build).builder.layout
    assert (layout.pretrained_layers, layout.backbone, layout.head, layout.is_linear_probe) == (("0",), "0", "5", False)


def test_function_that_returns_shared_layers_is_rejected():
    backbone = nn.Conv2d(3, 4, 3)
    with pytest.raises(LeafbenchError, match="same layers on every call"):
        identify(lambda num_classes: nn.Sequential(backbone, nn.Linear(4, num_classes)))


def test_file_digest_follows_configuration_read_at_import(tmp_path):
    source = MODULE_SOURCE.replace("Config()", f"Config(float(open({str(tmp_path / 'scale')!r}).read()))")
    reference, digests = f"{write_file(tmp_path / 'net.py', source.encode())}:build", []
    for scale in (b"1", b"1", b"9"):
        write_file(tmp_path / "scale", scale)
        digests.append(identify_model(get_model(reference), 3, 32, pretrained=True).code_digest)
    assert digests[0] == digests[1] != digests[2]


def test_code_digest_ignores_global_with_name_of_attribute(import_source):
    module = import_source(MODULE_SOURCE.replace("* x", "* x.abs()"))
    before = identify(module.build).code_digest
    module.abs = "unrelated"
    assert identify(module.build).code_digest == before


def test_helper_can_be_imported_in_forward_and_does_not_leak_into_other_file(tmp_path):
    source = b"import torch, local_helper\nclass Net(torch.nn.Module):\n def forward(self, x):\n"
    source += b"  from local_helper import VALUE\n  return VALUE\ndef build(n): return Net()"
    for value in (1, 2):
        write_file(tmp_path / f"{value}/local_helper.py", f"VALUE = {value}".encode())
        spec = get_model(f"{write_file(tmp_path / f'{value}/net.py', source)}:build")
        assert spec.build(3, 32, pretrained=False).module(None) == value
