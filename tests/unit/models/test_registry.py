import pytest
from model_factories import build_model, count_parameters

from leafbench import LeafbenchError, register_model
from leafbench.models.identity import identify_model
from leafbench.models.registry import get_model, list_model_names


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("resnet5O", "Did you mean resnet50"),
        ("timm:nonexistent", "timm has no model"),
        ("missing.py:net", "does not exist"),
    ],
)
def test_get_model_rejects_unknown_name(name, message):
    with pytest.raises(LeafbenchError, match=message):
        get_model(name)


def test_get_model_loads_entry_point(tmp_path, monkeypatch):
    (tmp_path / "plugin.py").write_text("import torch\ndef net(n): return torch.nn.Linear(1, n)")
    (dist_info := tmp_path / "plugin-1.dist-info").mkdir()
    (dist_info / "METADATA").write_text("Name: plugin\nVersion: 1")
    (dist_info / "entry_points.txt").write_text("[leafbench.models]\nplugin_model = plugin:net")
    monkeypatch.syspath_prepend(tmp_path)
    assert "plugin_model" in list_model_names()
    assert count_parameters(build_model("plugin_model", 4)) == 8


def test_code_digest_changes_when_layer_is_redefined():
    def compute_digest(body):
        namespace = {"__name__": "__main__"}
        exec(f"import torch\nclass Net(torch.nn.Module):\n def forward(self, x): return {body}", namespace)
        register_model("notebook_net", lambda num_classes: namespace["Net"]())
        return identify_model(get_model("notebook_net"), 3, 32, pretrained=False).code_digest

    assert compute_digest("x + 1") == compute_digest("x + 1") != compute_digest("x + 2")


def test_register_model_rejects_builtin_name():
    with pytest.raises(LeafbenchError, match="built-in"):
        register_model("vgg16", print)
