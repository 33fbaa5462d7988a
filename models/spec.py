"""The description of a model, available without building it or importing torch."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from ..errors import LeafbenchError

if TYPE_CHECKING:
    from .classifier import Classifier


@dataclass(frozen=True)
class ModelSpec:
    name: str
    title: str
    # Takes the keywords num_classes, image_size and pretrained. An ensemble has no builder.
    builder: Callable[..., Any] | None = None
    has_pretrained_weights: bool = True
    cutmix: bool = False
    augment: bool = True
    reconstructed: bool = False
    # The names of an ensemble's members.
    members: tuple[str, ...] = ()
    is_builtin: bool = False
    # Incremented whenever a built-in architecture or its pretrained weights change.
    revision: int = 1
    # The keyword arguments of a custom model's function.
    arguments: Mapping[str, Any] = field(default_factory=dict)

    # `identify_model` sets the rest. The digest of a custom model's code, helper files and closure values:
    code_digest: str = ""
    # The digest of the structure and the loaded weights of a model that is not built in.
    build_digest: str | None = None
    # The version 1 `code_digest` that is accepted as equal to `code_digest`.
    v1_code_digest: str | None = None

    def build(self, num_classes: int, image_size: int, *, pretrained: bool) -> Classifier:
        if self.builder is None:
            raise LeafbenchError(
                f"{self.name} is an ensemble of other runs. Use its members: {', '.join(self.members)}."
            )
        model: Classifier = self.builder(
            num_classes=num_classes, image_size=image_size, pretrained=pretrained and self.has_pretrained_weights
        )
        model.supports_cuda_graph = self.is_builtin
        model.feature_cache_key = f"{self.code_digest} {self.build_digest} {self.revision}"
        return model


def is_file_model(name: str) -> bool:
    return name.rpartition(":")[0].endswith(".py")
