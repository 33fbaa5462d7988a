"""Specifications of the models named `timm:NAME`, `timm:hf-hub:REPOSITORY` and `timm:local-dir:DIRECTORY`."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import LeafbenchError
from ..utils.formatting import format_suggestion
from ..utils.hashing import hash_file, hash_json
from ..utils.network_errors import describe_network_error
from ..utils.path_index import find_recorded_paths, record_path
from .catalog import create_timm_builder
from .spec import ModelSpec

if TYPE_CHECKING:
    from .classifier import Classifier

TIMM_PREFIX = "timm:"
_WEIGHTS_SUFFIXES = (".safetensors", ".bin", ".pth", ".tar")
# The total stride of most hierarchical networks.
_IMAGE_SIZE_STEP = 32


def create_timm_spec(name: str) -> ModelSpec:
    """Return the specification of `name`, which starts with TIMM_PREFIX.

    The name of a hub or directory model gets the suffix @REVISION, so that runs of different weights are never pooled.
    """
    tag = name.removeprefix(TIMM_PREFIX)
    source, _, location = tag.partition(":")
    if source in ("hf-hub", "hf_hub"):
        return _create_hub_spec(location)
    if source == "local-dir":
        return _create_directory_spec(location)
    _validate_registered_tag(tag)
    return ModelSpec(name, tag, partial(_build_classifier, tag))


def build_unknown_architecture_error(tag: str, architectures: Iterable[str]) -> LeafbenchError:
    return LeafbenchError(
        f"timm has no model {tag!r}.{format_suggestion(tag, architectures)} "
        "Use timm:NAME, timm:hf-hub:REPOSITORY or timm:local-dir:DIRECTORY."
    )


def build_unknown_weights_error(tag: str, tags: Iterable[str]) -> LeafbenchError:
    return LeafbenchError(f"timm has no weights {tag!r}.{format_suggestion(tag, tags)}")


def _validate_registered_tag(tag: str) -> None:
    import timm

    if not timm.is_model(tag):
        raise build_unknown_architecture_error(tag, timm.list_models())
    try:
        timm.get_pretrained_cfg(tag)
    except RuntimeError as error:
        raise build_unknown_weights_error(tag, timm.list_pretrained()) from error


def _create_hub_spec(hub_id: str) -> ModelSpec:
    from huggingface_hub import hf_hub_download

    from .pretrained_weights import find_cached_file

    repository, _, revision = hub_id.partition("@")
    try:
        config_path = find_cached_file(hub_id, "config.json") or Path(
            hf_hub_download(repository, "config.json", revision=revision or None)
        )
    except Exception as error:
        raise LeafbenchError(
            f"Failed to download config.json of {hub_id!r}: {describe_network_error(error) or error}. "
            "Check the repository name and the network connection. A private repository needs HF_TOKEN."
        ) from error
    # The hub's cache names each snapshot directory after its commit.
    commit = config_path.parent.name
    tag = f"hf-hub:{repository}@{commit}"
    _validate_config(tag)
    return ModelSpec(TIMM_PREFIX + tag, f"{repository}@{commit[:8]}", partial(_build_classifier, tag))


def _create_directory_spec(location: str) -> ModelSpec:
    """`location` is a directory, or the DIRECTORY_NAME@DIGEST that records store instead of a path."""
    path = Path(location).expanduser()
    if path.is_dir():
        directory, title = path.resolve(), _identify_directory(path.resolve())
    else:
        matches = [path for path in find_recorded_paths(location) if _identify_directory(path) == location]
        if not matches:
            raise LeafbenchError(
                f"The model directory {location!r} does not exist, or has moved or changed since the run. "
                "Specify it as timm:local-dir:DIRECTORY."
            )
        directory, title = matches[0], location
    tag = f"local-dir:{directory}"
    _validate_config(tag)
    record_path(title, directory)
    return ModelSpec(f"{TIMM_PREFIX}local-dir:{title}", title, partial(_build_classifier, tag))


def _identify_directory(directory: Path) -> str:
    """Return DIRECTORY_NAME@DIGEST, where the digest covers the configuration and the weights."""
    paths = [path for path in directory.iterdir() if path.name == "config.json" or path.suffix in _WEIGHTS_SUFFIXES]
    return f"{directory.name}@{hash_json({path.name: hash_file(path) for path in paths})[:8]}"


def _validate_config(tag: str) -> None:
    from .backbones import load_timm_config

    try:
        load_timm_config(tag)
    except (OSError, KeyError, ValueError) as error:
        raise LeafbenchError(
            f"{tag} is not a timm model: {error!r}. It needs a config.json in timm's format. "
            "For another library's model, use FILE.py:FUNCTION."
        ) from error


def _build_classifier(tag: str, *, num_classes: int, image_size: int, pretrained: bool) -> Classifier:
    """Return the classifier. If it rejects `image_size`, raise an error that names the nearest valid sizes."""
    from .backbones import load_timm_config

    build = partial(_build_and_check, tag, num_classes, pretrained)
    try:
        return build(image_size)
    except Exception as error:
        native_size = load_timm_config(tag)["input_size"][-1]
        if image_size == native_size or isinstance(error, MemoryError) or describe_network_error(error):
            raise
        lower_size = image_size // _IMAGE_SIZE_STEP * _IMAGE_SIZE_STEP
        valid_sizes = []
        for size in sorted({lower_size, lower_size + _IMAGE_SIZE_STEP, native_size} - {0, image_size}):
            try:
                build(size)
            except Exception:
                continue
            valid_sizes.append(str(size))
        if not valid_sizes:
            raise
        raise LeafbenchError(
            f"{TIMM_PREFIX}{tag} does not accept an image size of {image_size} px. "
            f"Valid values of --image-size include {', '.join(valid_sizes)}."
        ) from error


def _build_and_check(tag: str, num_classes: int, pretrained: bool, image_size: int) -> Classifier:
    """Build the classifier and run one image through it, because some architectures check the size only then."""
    import torch

    model: Classifier = create_timm_builder(tag=tag)(
        num_classes=num_classes, image_size=image_size, pretrained=pretrained
    )
    with torch.no_grad():
        model.eval()(torch.zeros(1, 3, image_size, image_size))
    return model.train()
