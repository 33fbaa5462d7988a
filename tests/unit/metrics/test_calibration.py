import numpy as np
import pytest

from leafbench.metrics.calibration import compute_probabilities, fit_temperature


def test_fit_temperature_recovers_scale():
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 2, (5000, 4))
    labels = (logits + rng.gumbel(size=logits.shape)).argmax(1)
    assert fit_temperature(3 * logits, labels) == pytest.approx(3, rel=0.05)


def test_fit_temperature_limits_confidence_on_separable_data():
    separable_logits = np.eye(4) * 5
    assert compute_probabilities(separable_logits, fit_temperature(separable_logits, np.arange(4))).max() < 0.9
