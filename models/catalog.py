"""Specifications of the built-in models."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

from .spec import ModelSpec

DEFAULT_MODELS = ("vgg16", "resnet50", "densenet121", "inception_v3", "efficientnet_b3", "faf_net", "fa_unet")


def _import_and_call(target: str, **options: Any) -> Any:
    """Call `target`, given as `module:function` relative to this package, with `options`."""
    module_name, function_name = target.split(":")
    return getattr(import_module(f".{module_name}", __package__), function_name)(**options)


def _create_lazy_builder(target: str, **options: Any) -> Callable[..., Any]:
    """Return a builder that imports `target`, and therefore torch, only when it is called."""
    return partial(_import_and_call, target, **options)


create_timm_builder = partial(_create_lazy_builder, "backbones:build_timm_classifier")
_create_torchvision_builder = partial(_create_lazy_builder, "backbones:build_torchvision_classifier")
_create_faf_net_builder = partial(_create_lazy_builder, "faf_net:build_faf_net")
_create_unet_builder = partial(_create_lazy_builder, "fa_unet:build_fa_unet")
_create_dinov2_builder = partial(_create_lazy_builder, "dinov2:build_dinov2", attention=False)
_create_dinov2_pool_builder = partial(_create_dinov2_builder, attention=True)

_B3_BUILDER = create_timm_builder(tag="efficientnet_b3.ra2_in1k")
_PLAIN_UNET_BUILDER = _create_unet_builder(attention=False, fusion=False)
_PDDNET_MEMBERS = (
    *("densenet201", "resnet18", "resnet50", "resnet101"),
    *("googlenet", "alexnet", "efficientnet_b7", "convnext_small"),
)

BUILTIN_MODELS = (
    ModelSpec("vgg16", "VGG16", create_timm_builder(tag="vgg16.tv_in1k")),
    ModelSpec("resnet50", "ResNet50", create_timm_builder(tag="resnet50.tv_in1k")),
    ModelSpec("densenet121", "DenseNet121", create_timm_builder(tag="densenet121.tv_in1k")),
    ModelSpec("inception_v3", "InceptionV3", create_timm_builder(tag="inception_v3.tv_in1k")),
    ModelSpec("efficientnet_b3", "EfficientNet-B3", _B3_BUILDER),
    ModelSpec("faf_net", "FAF-Net", _create_faf_net_builder(), cutmix=True),
    ModelSpec("fa_unet", "FA-Unet", _create_unet_builder(), has_pretrained_weights=False, reconstructed=True),
    # FAF-Net's ablation
    ModelSpec("b3_cutmix", "B3 + CutMix", _B3_BUILDER, cutmix=True),
    ModelSpec("b3_cutmix_fft", "B3 + CutMix + FFT", _create_faf_net_builder(auxiliary=False), cutmix=True),
    ModelSpec("b3_cutmix_aux", "B3 + CutMix + Aux", _create_faf_net_builder(fft=False), cutmix=True),
    # FA-Unet's ablation
    ModelSpec(
        "unet_unaugmented",
        "U-Net, unaugmented",
        _PLAIN_UNET_BUILDER,
        has_pretrained_weights=False,
        augment=False,
        reconstructed=True,
    ),
    ModelSpec("unet", "U-Net", _PLAIN_UNET_BUILDER, has_pretrained_weights=False, reconstructed=True),
    ModelSpec(
        "unet_attention",
        "U-Net + FA-attention",
        _create_unet_builder(fusion=False),
        has_pretrained_weights=False,
        reconstructed=True,
    ),
    # Baselines from the FA-Unet paper
    ModelSpec(
        "fa_unet_pretrained", "FA-Unet (ResNet18)", _create_unet_builder(encoder="resnet18.tv_in1k"), reconstructed=True
    ),
    ModelSpec("darknet53", "Darknet53", create_timm_builder(tag="darknet53.c2ns_in1k")),
    ModelSpec("dinov2_small", "DINOv2-S + fusion", _create_dinov2_builder(variant="small"), reconstructed=True),
    ModelSpec("dinov2_base", "DINOv2-B + fusion", _create_dinov2_builder(variant="base"), reconstructed=True),
    ModelSpec("dinov2_large", "DINOv2-L + fusion", _create_dinov2_builder(variant="large"), reconstructed=True),
    ModelSpec(
        "yolov5_ca",
        "YOLOv5-CA",
        _create_lazy_builder("yolov5_ca:build_yolov5_ca"),
        has_pretrained_weights=False,
        reconstructed=True,
    ),
    ModelSpec(
        "hssnet",
        "HSSNet",
        _create_lazy_builder("hssnet:build_hssnet"),
        has_pretrained_weights=False,
        reconstructed=True,
    ),
    ModelSpec("pddnet_lve", "PDDNet-LVE", members=_PDDNET_MEMBERS, reconstructed=True),
    ModelSpec("densenet201", "DenseNet201", create_timm_builder(tag="densenet201.tv_in1k")),
    ModelSpec("resnet18", "ResNet18", create_timm_builder(tag="resnet18.tv_in1k")),
    ModelSpec("resnet101", "ResNet101", create_timm_builder(tag="resnet101.tv_in1k")),
    ModelSpec("googlenet", "GoogLeNet", _create_torchvision_builder(name="googlenet")),
    ModelSpec("alexnet", "AlexNet", _create_torchvision_builder(name="alexnet")),
    ModelSpec("efficientnet_b7", "EfficientNet-B7", create_timm_builder(tag="tf_efficientnet_b7.ra_in1k")),
    ModelSpec("convnext_small", "ConvNeXt-S", create_timm_builder(tag="convnext_small.fb_in1k")),
    # Designed for `frozen_features`
    ModelSpec("dinov2_small_pool", "DINOv2-S + pooling", _create_dinov2_pool_builder(variant="small")),
    ModelSpec("dinov2_base_pool", "DINOv2-B + pooling", _create_dinov2_pool_builder(variant="base")),
    ModelSpec("dinov2_large_pool", "DINOv2-L + pooling", _create_dinov2_pool_builder(variant="large")),
)
