import numpy as np
from training_helpers import RUN_PATH


def test_robustness_image_count_is_independent_of_epochs(run_tiny_study, skip_report, tmp_path, monkeypatch):
    monkeypatch.setattr("leafbench.evaluation.diagnostics.MAX_ROBUSTNESS_IMAGES", 5)
    for epochs in (1, 2):
        run_tiny_study(out=tmp_path / str(epochs), epochs=epochs)
        with np.load(tmp_path / str(epochs) / RUN_PATH / "scores.npz") as arrays:
            assert arrays["robustness_images"] == 5
