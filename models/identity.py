"""Determines what identifies a model that is not built in: its code, its structure and the weights that it loads."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any
from unittest.mock import patch

import torch
from torch import nn

from ..errors import LeafbenchError
from ..utils.hashing import hash_bytes
from .classifier import Classifier
from .code_digest import DependencyWalker, hash_tensors, hash_texts
from .custom import CustomBuilder
from .format_v1_digest import compute_v1_digest
from .pretrained_layers import analyze_layers, find_loaded_tensors
from .spec import ModelSpec

# Global variables may be drawn at import, so the code digest is always computed from a build with this seed.
DIGEST_SEED = 1


def bind_arguments(spec: ModelSpec, arguments: Mapping[str, Any]) -> ModelSpec:
    """Return `spec` with keyword `arguments` for its function."""
    if not arguments:
        return spec
    if not isinstance(spec.builder, CustomBuilder):
        raise LeafbenchError(
            f"{spec.name} takes no model_arguments. They are for FILE.py:FUNCTION and registered models."
        )
    return replace(spec, builder=replace(spec.builder, arguments=dict(arguments)), arguments=dict(arguments))


def identify_model(spec: ModelSpec, num_classes: int, image_size: int, *, pretrained: bool) -> ModelSpec:
    """Return `spec` with its digests and, for a custom model, its pretrained layers. This builds the model."""
    with torch.random.fork_rng(devices=[]):
        if isinstance(spec.builder, CustomBuilder):
            return _identify_custom_model(spec, spec.builder, num_classes, image_size)
        if spec.is_builtin or not pretrained:
            return spec
        layers = spec.build(num_classes, image_size, pretrained=True).get_pretrained_layers()
    return replace(spec, build_digest=hash_tensors(p for layer in layers for p in layer.parameters(recurse=False))[:16])


def compute_code_digest(builder: CustomBuilder, function: Callable[..., Any], module: nn.Module) -> str:
    """Return the digest of the code that built `module`, including its helper files and closure values."""
    sources: dict[str, bytes] = {}
    if file := builder.file:
        helpers = {str(file.path.parent / path): source for path, source in sorted(file.helper_sources.items())}
        sources = {str(file.path): file.source} | helpers
    walker = DependencyWalker(sources)
    walker.visit([function, sorted(builder.arguments.items()), *map(type, module.modules())])
    # A checkout on Windows has other line endings.
    return hash_texts(
        [*(hash_bytes(source.replace(b"\r\n", b"\n")).hex() for source in sources.values()), *walker.texts]
    )


def _identify_custom_model(spec: ModelSpec, builder: CustomBuilder, num_classes: int, image_size: int) -> ModelSpec:
    builds = []
    for seed in (DIGEST_SEED, DIGEST_SEED + 1):
        torch.default_generator.manual_seed(seed)
        # If the function could seed torch, its new layers would be equal in both builds and count as pretrained.
        with patch("torch.random.default_generator", torch.Generator()):
            builds.append(builder.build_module(num_classes))
    (function, module), (_, second_module) = builds
    if not {p.data_ptr() for p in _list_trainable(module)}.isdisjoint(
        p.data_ptr() for p in _list_trainable(second_module)
    ):
        raise LeafbenchError(
            f"{spec.name} returns the same layers on every call, so each run would continue from the previous one's "
            "weights. Create the layers inside the function, or return a copy.deepcopy of them."
        )
    loaded_tensors = find_loaded_tensors(module, second_module)
    code_digest = compute_code_digest(builder, function, module)
    build_digest = hash_texts([*_describe_structure(module), hash_tensors(loaded_tensors.values())])
    # A subclass of Classifier declares its own pretrained layers.
    if isinstance(module, Classifier):
        layout, is_pretrained = None, bool(loaded_tensors and module.get_pretrained_layers())
    else:
        layout = analyze_layers(module, loaded_tensors, num_classes, image_size)
        is_pretrained = layout is not None
    # A version 1 run is reusable only for one file with no helpers, arguments or loaded weights.
    is_self_contained = builder.file and not (builder.file.helper_sources or builder.arguments or loaded_tensors)
    return replace(
        spec,
        builder=replace(builder, layout=layout),
        has_pretrained_weights=is_pretrained,
        code_digest=code_digest,
        build_digest=build_digest,
        v1_code_digest=compute_v1_digest(builder) if is_self_contained else None,
    )


def _list_trainable(module: nn.Module) -> list[nn.Parameter]:
    return [p for p in module.parameters() if p.requires_grad and not nn.parameter.is_lazy(p) and p.numel()]


def _describe_structure(module: nn.Module) -> list[str]:
    """Return the layers and their plain attributes, which may come from a configuration file or the environment."""
    attributes = (item for layer in module.modules() for item in vars(layer).items() if not item[0].startswith("_"))
    return [repr(module), *(repr(item) for item in attributes if _is_plain(item[1]))]


def _is_plain(value: object) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_is_plain, value))
    return value is None or isinstance(value, int | float | str)
