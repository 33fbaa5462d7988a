"""General-purpose image features from a frozen DINOv2, for audits."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from ..data.dataset import Dataset
from ..models.classifier import Classifier
from ..models.registry import get_model
from ..runtime.batch_loader import BatchLoader
from ..runtime.device import select_autocast_dtype
from ..runtime.feature_cache import FeatureCache
from ..runtime.inference import InferenceSession, move_to_device
from ..utils.logging import track_progress

FEATURE_MODEL = "dinov2_small_pool"


class _PooledTokens(Classifier):
    """Returns the class token and the mean patch token, which take 3 kB per image in the cache."""

    def __init__(self, backbone: nn.Module) -> None:
        super().__init__()
        self.backbone = backbone

    def forward(self, images: Tensor) -> Tensor:
        tokens = self.backbone(self.normalize(images))
        return torch.cat([tokens[:, 0], tokens[:, 1:].mean(1)], dim=1)


def compute_frozen_features(dataset: Dataset, device: torch.device) -> NDArray[Any]:
    """Return one row of features for each image of `dataset`, whatever its split."""
    with torch.random.fork_rng(devices=[]):
        backbone = get_model(FEATURE_MODEL).build(2, dataset.images.size, pretrained=True).get_pretrained_backbone()
    assert backbone is not None
    session = InferenceSession(move_to_device(_PooledTokens(backbone), device), device)
    loader, features = BatchLoader(dataset, np.arange(len(dataset.paths)), device), []
    with (
        FeatureCache(session.model, len(loader)).enable(),
        track_progress("Computing features", len(loader)) as advance,
    ):
        for images in session.iterate_batches(loader):
            features.append(session.predict_batches([images], select_autocast_dtype(device)))
            advance(len(images))
    return torch.cat(features).numpy()
