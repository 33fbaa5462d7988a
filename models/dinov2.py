"""DINOv2 backbones with two token-pooling heads."""

import math

import torch
from torch import Tensor, nn

from .backbones import BackboneClassifier, create_timm_backbone

PATCH_SIZE = 14
NUM_QUERIES = 4


class ClassPatchFusion(BackboneClassifier):
    """Blends the class token and the mean patch token with a learned gate, as in the FA-Unet paper's baseline."""

    def __init__(self, backbone: nn.Module, num_features: int, num_classes: int) -> None:
        super().__init__(backbone, num_features, num_classes)
        self.gate = nn.Sequential(
            nn.Linear(num_features, num_features, bias=False), nn.BatchNorm1d(num_features), nn.Sigmoid()
        )
        self.blend = nn.Sequential(
            nn.Linear(num_features, num_features, bias=False), nn.BatchNorm1d(num_features), nn.ReLU()
        )

    def forward(self, images: Tensor) -> Tensor:
        tokens = self.backbone(self.normalize(images))
        class_token, mean_patch_token = tokens[:, 0], tokens[:, 1:].mean(1)
        gate = self.gate(class_token + mean_patch_token)
        logits: Tensor = self.head(self.blend(gate * class_token + (1 - gate) * mean_patch_token))
        return logits


class AttentionPooling(BackboneClassifier):
    """Pools the patch tokens with `NUM_QUERIES` learned attention queries and concatenates the class token.

    A lesion covers few patches, so mean pooling would dilute its features.
    """

    def __init__(self, backbone: nn.Module, num_features: int, num_classes: int) -> None:
        pooled_features = (1 + NUM_QUERIES) * num_features
        super().__init__(backbone, pooled_features, num_classes)
        self.queries = nn.Linear(num_features, NUM_QUERIES, bias=False)
        nn.init.normal_(self.queries.weight, std=0.002)
        self.standardise = nn.Sequential(nn.BatchNorm1d(pooled_features, affine=False), nn.Dropout(0.3))

    def forward(self, images: Tensor) -> Tensor:
        tokens = self.backbone(self.normalize(images))
        scores = self.queries(patch_tokens := tokens[:, 1:])
        if self.training:
            # Mask each patch with probability 0.5. This augmentation also works on cached backbone features.
            scores = scores - 1e4 * (torch.rand_like(scores[..., :1]) < 0.5)
        pooled = torch.cat([tokens[:, :1], scores.softmax(1).mT @ patch_tokens], dim=1)
        # Scale the pooled features by 0.3, so that `head` does not converge before `queries`.
        logits: Tensor = self.head(0.3 * self.standardise(pooled.flatten(1).float()))
        return logits


def build_dinov2(
    *, variant: str, attention: bool, num_classes: int, image_size: int, pretrained: bool
) -> BackboneClassifier:
    """Return DINOv2 `variant` (small, base or large) with `AttentionPooling` if `attention`, else gated fusion."""
    backbone = create_timm_backbone(
        f"vit_{variant}_patch14_dinov2.lvd142m",
        pretrained=pretrained,
        global_pool="",
        img_size=math.ceil(image_size / PATCH_SIZE) * PATCH_SIZE,
        dynamic_img_size=True,
        dynamic_img_pad=True,
    )
    classifier_type = AttentionPooling if attention else ClassPatchFusion
    return classifier_type(backbone, backbone.num_features, num_classes)
