"""`leafbench audit --label-errors`: ranks likely wrong labels. It changes no label."""

import logging
from pathlib import Path

from ..analysis.label_errors import rank_label_errors
from ..data.preparation import PreparedDataset
from ..evaluation.frozen_features import compute_frozen_features
from ..report.label_errors import LABEL_ERRORS_NAME, write_label_errors
from ..runtime.device import resolve_device

logger = logging.getLogger(__name__)


def audit_labels(prepared: PreparedDataset, directory: Path, device_name: str | None, *, photos: bool) -> None:
    ranking = rank_label_errors(
        prepared.dataset, compute_frozen_features(prepared.dataset, resolve_device(device_name))
    )
    write_label_errors(ranking, prepared.dataset, prepared.audit, directory, photos=photos)
    logger.info(
        f"For {(ranking['score'] > 0.5).sum():,} of {len(ranking):,} images, another class is more probable than the "
        f"label. {LABEL_ERRORS_NAME}.csv lists the likeliest errors first."
    )
