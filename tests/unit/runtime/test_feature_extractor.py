import pytest
import torch
from torch import nn

from leafbench.runtime.feature_extractor import MAX_FEATURE_COUNT, FeatureExtractor, select_intermediate_layer

IMAGES = torch.rand(2, 3, 64, 64, generator=torch.Generator().manual_seed(0))


def test_extractor_pools_narrowest_feature_map_at_stride_16_and_ignores_mask():
    stem = nn.Sequential(nn.Conv2d(3, 8, 8, 8), nn.Conv2d(8, 12, 2, 2), nn.Conv2d(12, 9, 1))
    model = nn.Sequential(
        *stem, nn.Conv2d(9, 1, 1), nn.Conv2d(1, 8, 4), nn.Conv2d(8, 7, 1), nn.Flatten(), nn.Linear(7, 5)
    )
    logits, features = FeatureExtractor(model, 5, select_intermediate_layer(model, IMAGES))(IMAGES)
    assert torch.equal(logits, model(IMAGES)) and torch.equal(features.head, model[:-1](IMAGES))
    assert torch.equal(features.intermediate, stem(IMAGES).mean((2, 3)))
    assert not any(layer._forward_pre_hooks for layer in model.modules())


@pytest.mark.parametrize(
    ("layers", "expected"),
    [
        ([nn.Conv2d(3, 5, 1), nn.AdaptiveAvgPool2d(1), nn.Flatten()], IMAGES.mean((2, 3))),
        ([nn.Linear(64, 5), nn.AdaptiveAvgPool3d((1, 1, 5)), nn.Flatten()], IMAGES.mean((1, 2))),
        ([nn.Flatten(), nn.Linear(3 * MAX_FEATURE_COUNT, 5)], IMAGES.flatten(1)[:, ::3]),
        ([nn.AdaptiveAvgPool2d(1), nn.Flatten()], IMAGES.mean((2, 3))),
    ],
    ids=["convolutional head", "head on tokens", "wide head", "no head"],
)
def test_extractor_reads_head_without_intermediate_layer(layers, expected):
    model = nn.Sequential(*layers)
    assert select_intermediate_layer(model, IMAGES) is None
    for actual in FeatureExtractor(model, 5, None)(IMAGES)[1]:
        torch.testing.assert_close(actual, expected)
