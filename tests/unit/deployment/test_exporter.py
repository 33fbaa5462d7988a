from pathlib import Path

import pytest

from leafbench.deployment.exporter import ExportResult, _search_quantization, compute_default_tolerance


@pytest.mark.parametrize(("image_count", "lost_image_count"), [(12, 1), (50, 2), (230, 4), (900, 9), (2000, 20)])
def test_default_tolerance_allows_for_image_count(image_count, lost_image_count):
    assert int(compute_default_tolerance(image_count) * image_count + 1e-9) == lost_image_count


@pytest.mark.parametrize(("tolerance", "accuracy"), [(0.1, 0.8), (0.05, 0.85), (0.02, 0.88), (0.01, None)])
def test_search_quantization_stops_within_tolerance(tolerance, accuracy):
    accuracies = iter([0.8, 0.85, 0.86, 0.87, 0.88])
    result = _search_quantization(lambda _: ExportResult(Path(), 100, 1, 0.9, next(accuracies), 1, 0), None, tolerance)
    assert (None if result.failure else result.exported_accuracy) == accuracy
