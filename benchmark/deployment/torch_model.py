"""Runs a trained model in torch on decoded images."""

from threading import Lock
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from ..data.decoding import Pixels
from ..evaluation.outlier_detector import OutlierDetector
from ..evaluation.saliency import compute_grad_cam
from ..models.classifier import Classifier
from ..runtime.acceleration.conv_bn_fusion import find_fusable_pairs
from ..runtime.feature_extractor import FeatureExtractor
from ..runtime.image_ops import to_float
from ..runtime.inference import create_dummy_batch, enter_eval_mode, move_to_device, select_inference_batch_size
from ..storage.run_directory import RunDirectory
from ..storage.schemas import RunRecord
from .backends.base import ModelOutputs


class ScoredModel(nn.Module):
    """Returns a classifier's logits and its out-of-distribution scores. Exported files contain this graph."""

    def __init__(self, model: Classifier, num_classes: int, detector: OutlierDetector) -> None:
        super().__init__()
        self.extractor, self.detector = FeatureExtractor(model, num_classes, detector.intermediate_layer), detector

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        logits, features = self.extractor(images)
        return logits, self.detector(features)


def attach_detector(model: Classifier, run: RunDirectory, record: RunRecord) -> Classifier | ScoredModel:
    """Return `model` with the run's out-of-distribution detector, or alone if the run has none."""
    if record.out_of_distribution_threshold is None:
        return model
    run.verify_checksums(record, run.detector_path)
    return ScoredModel(model, len(record.classes), OutlierDetector.load(run.detector_path)).eval()


class TorchModel:
    def __init__(self, model: Classifier | ScoredModel, image_size: int, device: torch.device) -> None:
        classifier = model.extractor.model if isinstance(model, ScoredModel) else model
        assert isinstance(classifier, Classifier)
        self.classifier, self.model, self.device = move_to_device(classifier, device), model.to(device), device
        self.fusable_pairs = find_fusable_pairs(classifier, create_dummy_batch(1, image_size, device))
        self.batch_size = select_inference_batch_size(device, image_size)
        # Hooks and fast paths modify the layers during a call, so a server's threads would get each other's features.
        self._lock = Lock()

    def compute_outputs(self, pixels: Pixels) -> ModelOutputs:
        with self._lock, enter_eval_mode(self.classifier, self.fusable_pairs):
            batches = [self.model(batch) for batch in self._to_tensor(pixels).split(self.batch_size)]
        outputs = zip(*batches, strict=True) if isinstance(self.model, ScoredModel) else [batches]
        return ModelOutputs(*(torch.cat(output).float().cpu().numpy() for output in outputs))

    def compute_heatmaps(self, pixels: Pixels) -> NDArray[Any]:
        with self._lock:
            return torch.cat([compute_grad_cam(self.classifier, x) for x in self._to_tensor(pixels).split(4)]).numpy()

    def _to_tensor(self, pixels: Pixels) -> Tensor:
        return to_float(torch.from_numpy(pixels).to(self.device))
