from dataclasses import replace

from hypothesis import given
from hypothesis import strategies as st

from leafbench.config.recipe_presets import FA_UNET_PAPER, QUICK
from leafbench.training.schedules import compute_image_sizes, has_plateaued


@given(st.integers(1, 40), st.integers(32, 400))
def test_compute_image_sizes_increases_to_full_size(epochs, image_size):
    sizes = compute_image_sizes(replace(QUICK, epochs=epochs, image_size=image_size))
    assert sizes == sorted(sizes)
    assert (len(sizes), sizes[-1]) == (epochs, image_size)


def test_has_plateaued_stays_true_after_later_improvement():
    assert not has_plateaued(FA_UNET_PAPER, [1.0] * 10)
    assert has_plateaued(FA_UNET_PAPER, [1.0] * 11 + [0.1])
