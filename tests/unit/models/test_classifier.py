from torch import nn

from leafbench.models.classifier import to_classifier


def test_module_adapter_repr_matches_stored_digest_input():
    assert repr(to_classifier(nn.Identity())) == "Wrapped(\n  (module): Identity()\n)"
