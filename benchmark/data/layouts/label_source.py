"""The input of a label file reader."""

import io
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import IO

from ...config.layout_options import LayoutOptions
from ...errors import LeafbenchError
from ..containers import Container
from ..decoding import UnreadableImageError
from .image_paths import ImagePathResolver


@dataclass(frozen=True)
class LabelSource:
    """The file `name` in `container`. That is the container of the images, unless --labels names a file elsewhere."""

    container: Container
    name: str
    resolver: ImagePathResolver
    options: LayoutOptions

    @property
    def path(self) -> Path:
        return self.container.location / self.name

    @cached_property
    def text(self) -> str:
        """The content. Invalid UTF-8 becomes surrogates, so that an unrelated file is skipped without an error."""
        return self._read_bytes().decode("utf-8-sig", "surrogateescape")

    def open(self) -> IO[bytes]:
        return io.BytesIO(self._read_bytes())

    def _read_bytes(self) -> bytes:
        try:
            return self.container.read(self.name)
        except UnreadableImageError as error:
            raise LeafbenchError(f"Cannot read {self.path}: {error}.") from error
