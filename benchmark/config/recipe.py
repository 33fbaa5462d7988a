"""The hyperparameters of a training run and their valid ranges."""

from typing import Annotated, Literal

from pydantic import ConfigDict, Field
from pydantic.dataclasses import dataclass

MIN_IMAGE_SIZE, MAX_IMAGE_SIZE = 32, 2048

Fraction = Annotated[float, Field(ge=0, le=1, strict=True)]
Positive = Annotated[float, Field(gt=0, strict=True, allow_inf_nan=False)]
NonNegative = Annotated[float, Field(ge=0, strict=True, allow_inf_nan=False)]


@dataclass(frozen=True, kw_only=True, config=ConfigDict(extra="forbid"))
class Recipe:
    """Validated training hyperparameters. The field names are keys in recipe files and stored runs."""

    name: str
    image_size: Annotated[int, Field(ge=MIN_IMAGE_SIZE, le=MAX_IMAGE_SIZE, strict=True)]
    epochs: Annotated[int, Field(ge=1, le=100_000, strict=True)]
    batch_size: Annotated[int, Field(ge=2, le=65_536, strict=True)]
    # Images per forward pass; 0 selects the size from the device's memory.
    micro_batch: Annotated[int, Field(ge=0, strict=True)] = 0

    optimizer: Literal["adam", "adamw"] = "adam"
    learning_rate: Positive
    weight_decay: NonNegative = 0.0
    schedule: Literal["constant", "cosine", "triangle", "plateau-sgd"] = "constant"
    # plateau-sgd switches to SGD at `sgd_learning_rate` after `patience` epochs without a lower validation loss.
    patience: Annotated[int, Field(ge=1, strict=True)] = 10
    sgd_learning_rate: Positive = 1e-4
    # Number of training images for recomputing BatchNorm statistics after each epoch; 0 keeps the running averages.
    recalibration_images: Annotated[int, Field(ge=0, strict=True)] = 0
    # Which epoch's weights are saved and evaluated.
    keep: Literal["best", "last"] = "best"
    # Learning rate multiplier for models without BatchNorm.
    no_batch_norm_rate_factor: Positive = 1.0

    # Fine-tuning. These settings affect only layers with pretrained weights.
    # Scales each tensor's learning rate by this value times the tensor's root mean square; 0 disables the scaling.
    pretrained_relative_rate: NonNegative = 0.0
    # Fraction of the pretrained parameters to freeze, starting at the input.
    frozen_share: Fraction = 0.0
    freeze_batch_norm: bool = False
    # Freezes the entire backbone and caches its output for each image, which excludes augmentation and CutMix.
    frozen_features: bool = False

    label_smoothing: Fraction = 0.0
    class_weighting: Literal["none", "sqrt", "inverse"] = "none"
    auxiliary_weight: NonNegative = 0.2
    # Distillation: the teacher term's weight in the class loss, and the softmax temperature of both models.
    teacher_weight: Fraction = 0.9
    teacher_temperature: Positive = 2.0
    cutmix_alpha: Positive = 1.0
    cutmix_probability: Fraction = 0.5

    # Progressive resizing: the initial image size as a fraction of `image_size`.
    start_scale: Annotated[Fraction, Field(gt=0)] = 1.0
    min_crop_area: Annotated[Fraction, Field(gt=0)] = 1.0
    flips: Literal["none", "horizontal", "all"] = "none"
    rotation_degrees: Annotated[NonNegative, Field(le=180)] = 0.0
    zoom: Annotated[Fraction, Field(lt=1)] = 0.0
    blur_sigma: Annotated[NonNegative, Field(le=10)] = 0.0
    brightness: Fraction = 0.0
    contrast: Fraction = 0.0
    saturation: Fraction = 0.0
    hue: Annotated[Fraction, Field(le=0.5)] = 0.0
    # Applies exactly one of these to each image: identity, blur, rotation with zoom, or color jitter.
    one_augmentation: bool = False

    @property
    def backbone_passes(self) -> int:
        """The number of backbone forward passes per training image over the entire run."""
        return 1 if self.frozen_features else self.epochs
