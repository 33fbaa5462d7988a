from dataclasses import replace

import numpy as np
import pytest

from leafbench.report.figures.image_grids import draw_image_figures


@pytest.mark.parametrize("has_grad_cam", [True, False])
@pytest.mark.parametrize("has_attention", [True, False])
def test_image_figures_include_only_stored_heatmaps(results, has_grad_cam, has_attention):
    variant = results.variants[0]
    paths = variant.diagnostics.example_paths
    heatmaps, images = np.ones((len(paths), 4, 4), np.float16), np.zeros((len(paths), 8, 8, 3), np.uint8)
    diagnostics = replace(
        variant.diagnostics,
        grad_cam=heatmaps if has_grad_cam else None,
        attention=heatmaps[None] if has_attention else None,
    )
    thumbnails = dict.fromkeys(("photos", "originals", "augmented", "mixed", "spectra"), images)
    thumbnails |= {"paths": paths, "sample_labels": np.array([0])}
    figures = draw_image_figures(replace(results, variants=[replace(variant, diagnostics=diagnostics)]), thumbnails)
    names = {figure.name for figure in figures}
    assert "spectra" not in names
    assert ("grad_cam" in names, "fa_attention" in names) == (has_grad_cam, has_attention)


@pytest.mark.parametrize("is_laboratory", [False, True])
def test_grad_cam_figure_names_true_and_predicted_classes(results, is_laboratory):
    variant = results.variants[0]
    paths = variant.diagnostics.example_paths
    predictions, is_example = (results.labels + 1) % 3, np.isin(results.images.paths, paths) & is_laboratory
    field_images, laboratory_images = map(results.images.select_images, (~is_example, is_example))
    results = replace(results, images=field_images, laboratory_images=laboratory_images if is_laboratory else None)
    seed = replace(
        variant.seeds[0], predictions=predictions[~is_example], laboratory_predictions=predictions[is_example]
    )
    variant = replace(
        variant,
        seeds=[seed],
        diagnostics=replace(variant.diagnostics, grad_cam=np.ones((len(paths), 4, 4))),
        costs=variant.costs.model_copy(update={"fft_macs": 1}),
    )
    images = np.zeros((len(paths), 8, 8, 3), np.uint8)
    thumbnails = dict.fromkeys(("photos", "originals", "augmented", "mixed", "spectra"), images)
    thumbnails |= {"paths": paths, "sample_labels": np.array([0])}
    figures = {item.name: item.figure for item in draw_image_figures(replace(results, variants=[variant]), thumbnails)}
    texts = [" ".join(text.get_text().split()) for text in figures["grad_cam"].axes[0].texts]
    true_classes = [path.split("/")[-2] for path in paths]
    predicted_classes = [results.classes[(results.classes.index(name) + 1) % 3] for name in true_classes]
    assert [text for text in texts if text.startswith(("True", "Predicted"))] == [
        *(f"True: {name}" for name in true_classes),
        *(f"Predicted: {name}" for name in predicted_classes),
    ]
    assert "spectra" in figures
