import torch
from model_factories import build_model
from training_helpers import CPU

from leafbench.config.recipe_presets import FAF_NET_PAPER, QUICK
from leafbench.runtime.acceleration.compilation import compile_forward, should_compile
from leafbench.training.schedules import compute_image_sizes


def test_compile_forward_matches_eager_output():
    branch, images = build_model("faf_net", image_size=32).frequency, torch.rand(2, 3, 32, 32)
    compiled = compile_forward(lambda images, unmixed, targets: (branch(unmixed), None), backend="aot_eager")
    torch.testing.assert_close(compiled(images, images, None)[0], branch(images), atol=1e-4, rtol=1e-3)


def test_should_compile_selects_only_long_cuda_runs():
    def is_compiled(recipe, device, train_image_count=2070):
        return should_compile(device, train_image_count * recipe.epochs, len(set(compute_image_sizes(recipe))))

    cuda = torch.device("cuda")
    assert is_compiled(FAF_NET_PAPER, cuda)
    assert not is_compiled(QUICK, cuda)
    assert not is_compiled(FAF_NET_PAPER, CPU, train_image_count=100_000)
    # As many images as in the first case, but each size of progressive resizing needs a separate compilation.
    assert not is_compiled(QUICK, cuda, train_image_count=2070 * FAF_NET_PAPER.epochs // QUICK.epochs)
