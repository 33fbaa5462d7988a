"""Locates pretrained weights in the cache or on the Hugging Face Hub, and reports why they fail to load."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from huggingface_hub import try_to_load_from_cache

from ..errors import LeafbenchError
from ..utils.network_errors import describe_network_error

# Commit by hub repository, so that an upload to the repository does not change a built-in model.
PINNED_REVISIONS = {
    "timm/densenet121.tv_in1k": "f0d0f2698a02cb133b09d48396db6e1e46fe9f3b",
    "timm/densenet201.tv_in1k": "8d2e0f14ef7363343a1a15d6535db01e161ab3a9",
    "timm/efficientnet_b3.ra2_in1k": "0366a75518620e0f2077789202073759f2d61393",
    "timm/inception_v3.tv_in1k": "393d84cc85c467d8fbc0dc81a65c04e87a32572c",
    "timm/resnet18.tv_in1k": "bbd144b3e5565108aad885f145491d11bc6ce807",
    "timm/resnet50.tv_in1k": "78f3ecfdb38e06d9b8397f662e7ab8fee96026fa",
    "timm/vgg16.tv_in1k": "b8d8aa2dd860af9233c8c67385a8097fd6c35d3f",
    "timm/vit_base_patch14_dinov2.lvd142m": "4685c99dabffe5affac90bd99dbffd25801ae58d",
    "timm/vit_large_patch14_dinov2.lvd142m": "4741e1cafbf45415e77074bb0cb42dba76c8684a",
    "timm/vit_small_patch14_dinov2.lvd142m": "4610ca143709d58a633b6397a74412c2c3842454",
}


def find_cached_file(hub_id: str, filename: str) -> Path | None:
    """Return the cached `filename` of `hub_id` (REPOSITORY or REPOSITORY@REVISION), or None. Sends no request."""
    repository, _, revision = hub_id.partition("@")
    path = try_to_load_from_cache(repository, filename, revision=revision or None)
    return Path(path) if isinstance(path, str) else None


def build_weights_overlay(config: dict[str, Any]) -> dict[str, Any]:
    """Return the overrides of timm's pretrained `config` that select the cached file, or else the pinned revision."""
    if not (hub_id := config.get("hf_hub_id")):
        return {}
    if hub_id in PINNED_REVISIONS:
        hub_id = f"{hub_id}@{PINNED_REVISIONS[hub_id]}"
    filename = config.get("hf_hub_filename") or "pytorch_model.bin"
    # timm downloads the safetensors equivalent of a .bin file if the repository has one.
    safetensors_filename = filename.replace("pytorch_model.bin", "model.bin").replace(".bin", ".safetensors")
    if path := find_cached_file(hub_id, safetensors_filename) or find_cached_file(hub_id, filename):
        return {"file": str(path), "source": "", "custom_load": config.get("custom_load") == "hf"}
    return {"hf_hub_id": hub_id, "custom_load": config.get("custom_load", False)}


@contextmanager
def translate_weight_errors(name: str, pretrained: bool) -> Iterator[None]:
    """If `pretrained` is true, convert exceptions to a `LeafbenchError` that distinguishes network errors."""
    try:
        yield
    except Exception as error:
        if not pretrained or isinstance(error, LeafbenchError | MemoryError):
            raise
        if network_error := describe_network_error(error):
            raise LeafbenchError(
                f"Failed to download pretrained weights for model {name!r}: {network_error}. "
                "Check the network connection, or set pretrained=False (--no-pretrained)."
            ) from error
        cause = " ".join(str(error).split())[:300].rstrip(".")
        raise LeafbenchError(
            f"Failed to load pretrained weights for model {name!r}: {type(error).__name__}: {cause}. "
            "Delete the cached weights if they are corrupt, or set pretrained=False (--no-pretrained)."
        ) from error
