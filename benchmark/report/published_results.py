"""Values quoted from the two papers. Tables show them in separate columns, never as measured results."""

from typing import NamedTuple


class PublishedScore(NamedTuple):
    accuracy: float
    macro_f1: float | None
    source: str


# Rows of model name, parameter count and THOP MACs.
FAF_NET_COSTS = (
    ("efficientnet_b3", 10.739e6, 1.930e9),
    ("b3_cutmix_fft", 10.863e6, 2.161e9),
    ("b3_cutmix_aux", 10.742e6, 1.930e9),
    ("faf_net", 10.866e6, 2.161e9),
)

_PLANTDOC = {
    "vgg16": PublishedScore(0.5932, 0.5804, "FAF-Net, Table 3"),
    "resnet50": PublishedScore(0.6779, 0.6600, "FAF-Net, Table 3"),
    "densenet121": PublishedScore(0.6907, 0.6607, "FAF-Net, Table 3"),
    "inception_v3": PublishedScore(0.6525, 0.6473, "FAF-Net, Table 3"),
    "efficientnet_b3": PublishedScore(0.6949, 0.6818, "FAF-Net, Table 2"),
    "b3_cutmix": PublishedScore(0.7203, 0.7139, "FAF-Net, Table 2"),
    "b3_cutmix_fft": PublishedScore(0.7373, 0.7262, "FAF-Net, Table 2"),
    "b3_cutmix_aux": PublishedScore(0.7331, 0.7294, "FAF-Net, Table 2"),
    "faf_net": PublishedScore(0.7458, 0.7291, "FAF-Net, Table 2"),
}

# The accuracy on PlantVillage's fruit classes, the accuracy on Plant Pathology, and the paper's table number.
_FA_UNET = {
    "unet_unaugmented": (0.9673, 0.7066, 2),
    "unet": (0.9722, 0.7984, 2),
    "unet_attention": (0.9940, 0.8803, 2),
    "fa_unet": (0.9991, 0.8959, 2),
    "darknet53": (0.9931, 0.8510, 3),
    "vgg16": (0.9979, 0.8127, 3),
    "efficientnet_b3": (0.9750, 0.8069, 3),
    # FA-Unet's paper quotes this model without enough detail to implement it.
    "customised CNN": (0.9960, None, 3),
    "yolov5_ca": (0.9981, 0.8955, 3),
    "pddnet_lve": (0.9970, 0.8511, 3),
    "dinov2_base": (0.9967, None, 3),
    "hssnet": (0.9993, 0.8858, 3),
}
_PLANTVILLAGE_FRUIT = {
    name: PublishedScore(accuracy, None, f"FA-Unet, Table {table}, 12 classes")
    for name, (accuracy, _, table) in _FA_UNET.items()
}

# Keyed by data set name, then by model name.
PUBLISHED_SCORES = {
    "plantdoc": _PLANTDOC,
    "plantvillage": _PLANTVILLAGE_FRUIT,
    "plantvillage-fruit": _PLANTVILLAGE_FRUIT,
    "plantpathology": {
        name: PublishedScore(accuracy, None, f"FA-Unet, Table {table}")
        for name, (_, accuracy, table) in _FA_UNET.items()
        if accuracy
    },
}
