"""YOLOv5-CA as a classifier: the YOLOv5s backbone with coordinate attention after its last stage."""

from timm.layers.coord_attn import CoordAttn
from torch import nn

from .backbones import BackboneClassifier, create_timm_backbone


def build_yolov5_ca(*, num_classes: int, image_size: int, pretrained: bool) -> BackboneClassifier:
    """Return YOLOv5-CA with random weights."""
    darknet = create_timm_backbone("cs3darknet_focus_s", pretrained=False, global_pool="")
    num_features = darknet.num_features
    backbone = nn.Sequential(darknet, CoordAttn(num_features), nn.AdaptiveAvgPool2d(1), nn.Flatten())
    return BackboneClassifier(backbone, num_features, num_classes)
