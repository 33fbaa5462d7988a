"""Heat map rendering."""

from typing import Any

import matplotlib
import numpy as np
from numpy.typing import NDArray
from PIL import Image


def overlay_heatmap(image: NDArray[np.uint8], heatmap: NDArray[Any]) -> NDArray[np.uint8]:
    """Blend an RGB `image` with `heatmap`, which has values in [0, 1] and any resolution."""
    resized = Image.fromarray(heatmap.astype(np.float32)).resize(image.shape[1::-1], Image.Resampling.BILINEAR)
    colors = matplotlib.colormaps["turbo"](np.asarray(resized), bytes=True)[..., :3]
    return np.asarray(0.5 * image + 0.5 * colors, np.uint8)
