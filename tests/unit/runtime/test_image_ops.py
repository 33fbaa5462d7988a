import pytest
import torch
from torchvision.transforms.v2 import functional as reference

from leafbench.runtime import image_ops


@pytest.mark.parametrize("name", ["brightness", "contrast", "saturation", "hue"])
def test_color_adjustment_matches_torchvision(name):
    images, factors = torch.rand(3, 3, 9, 9), torch.tensor([-0.2, 0.03, 0.3]) + (name != "hue")
    adjust, reference_adjust = (getattr(module, f"adjust_{name}") for module in (image_ops, reference))
    expected = [reference_adjust(image, factor.item()) for image, factor in zip(images, factors, strict=True)]
    torch.testing.assert_close(adjust(images, factors), torch.stack(expected), atol=1e-3, rtol=0)


def test_warp_images_rotation_matches_torchvision():
    images = torch.rand(2, 3, 16, 16)
    matrices = image_ops.build_rotation_matrices(torch.tensor([90.0, 0.0]), torch.ones(2))
    expected = torch.stack([reference.rotate(images[0], 90), images[1]])
    torch.testing.assert_close(image_ops.warp_images(images, matrices, 16), expected, atol=1e-5, rtol=0)


def test_blur_images_matches_torchvision():
    images = torch.rand(2, 3, 16, 16)
    blurred = image_ops.blur_images(images, torch.tensor([1.2, 0.0]), 3)
    expected = torch.stack([reference.gaussian_blur(images[0], 7, 1.2), images[1]])
    torch.testing.assert_close(blurred[..., 3:-3, 3:-3], expected[..., 3:-3, 3:-3])
