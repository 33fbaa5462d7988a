"""Feature extraction and t-SNE."""

from contextlib import ExitStack
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits
from torch import Tensor, nn

from ..runtime.batch_loader import BatchLoader
from ..runtime.inference import InferenceSession, compute_logits, enter_eval_mode


def extract_features(session: InferenceSession, loader: BatchLoader, dtype: torch.dtype) -> Tensor:
    """Return the input of the model's last linear layer, or its logits if it has none."""
    last_inputs: list[Tensor] = []
    features = []

    def capture_input(_: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        last_inputs[:] = inputs[:1]

    with ExitStack() as stack, enter_eval_mode(session.model, session.fusable_pairs):
        for layer in session.model.modules():
            if isinstance(layer, nn.Linear):
                stack.enter_context(layer.register_forward_pre_hook(capture_input))
        for images in session.iterate_batches(loader):
            logits = compute_logits(session.model, [images], dtype)
            features.append((last_inputs[0] if last_inputs else logits).reshape(len(images), -1).float().cpu())
    return torch.cat(features)


def compute_tsne(points: NDArray[Any]) -> NDArray[np.float32]:
    """Return a 2-D embedding of the rows of `points`, or zeros if they are too few or all equal."""
    from sklearn.manifold import TSNE

    if len(points) < 4 or not np.ptp(points, axis=0).any():
        return np.zeros((len(points), 2), np.float32)
    tsne = TSNE(perplexity=min(30, (len(points) - 1) / 3), max_iter=500, random_state=0)
    # The iterations are too short for threads, which spin at each barrier when another job occupies a core.
    with threadpool_limits(1):
        return np.asarray(tsne.fit_transform(points), np.float32)
