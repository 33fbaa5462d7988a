"""Custom models: a function of the number of classes, registered in memory or defined in a file."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..errors import LeafbenchError
from .model_file import ModelFile
from .spec import ModelSpec

if TYPE_CHECKING:
    from torch import nn

    from .classifier import Classifier
    from .pretrained_layers import FineTuningLayout


@dataclass(frozen=True)
class CustomBuilder:
    name: str
    # The function itself, or its name in `file`.
    function: Callable[..., Any] | str
    file: ModelFile | None = None
    arguments: Mapping[str, Any] = field(default_factory=dict)
    # Set by `identify_model` if the function loads pretrained weights.
    layout: FineTuningLayout | None = None

    def __call__(self, *, num_classes: int, pretrained: bool = False, **_: Any) -> Classifier:
        from .classifier import to_classifier
        from .fine_tuning_adapter import adapt_for_fine_tuning

        module = self.build_module(num_classes)[1]
        return adapt_for_fine_tuning(module, self.layout, pretrained) if self.layout else to_classifier(module)

    def build_module(self, num_classes: int) -> tuple[Callable[..., Any], nn.Module]:
        """Return the user's function and the module that it returned."""
        from torch import nn

        try:
            with self.file.import_function(str(self.function)) if self.file else nullcontext(self.function) as function:
                assert callable(function)
                module = function(num_classes, **self.arguments)
        except LeafbenchError:
            raise
        except Exception as error:
            arguments = f" and {dict(self.arguments)}" if self.arguments else ""
            raise LeafbenchError(
                f"{self.name} failed when called with {num_classes} classes{arguments}: {error!r}"
            ) from error
        if not isinstance(module, nn.Module):
            raise LeafbenchError(f"{self.name} returned {type(module).__name__}. It must return a torch.nn.Module.")
        return function, module


def get_model_file(spec: ModelSpec) -> ModelFile | None:
    return spec.builder.file if isinstance(spec.builder, CustomBuilder) else None


def create_file_spec(reference: str) -> ModelSpec:
    location, _, function_name = reference.rpartition(":")
    path = Path(location).expanduser()
    if not path.is_file():
        raise LeafbenchError(f"The model file {path} does not exist. Specify FILE.py:FUNCTION.")
    name = f"{path.name}:{function_name}"
    return ModelSpec(
        name, f"{path.stem}:{function_name}", CustomBuilder(name, function_name, ModelFile(path.resolve()))
    )


def create_function_spec(name: str, function: Callable[..., Any]) -> ModelSpec:
    return ModelSpec(name, name, CustomBuilder(name, function))
