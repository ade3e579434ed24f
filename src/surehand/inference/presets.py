"""The networks on offer, and how each is trained unless told otherwise."""

from dataclasses import dataclass

DROPOUT_SITES = ("none", "enc", "enc-fc", "enc-m", "enc-fc-m", "fc-m")


@dataclass(frozen=True)
class RcnnShape:
    """The size of what follows a Mask R-CNN's backbone."""

    width: int = 256  # of the pyramid and the mask head; the box head has four times as many
    smallest_anchor: int = 32  # pixels
    proposals: int = 1000  # per pass
    training_regions: int = 512  # per image


NARROW = RcnnShape(width=48, smallest_anchor=16, proposals=100, training_regions=48)


@dataclass(frozen=True)
class Preset:
    backbone: str  # a timm name
    init: str
    input_size: int  # the longer side
    dropout: str
    dropout_rate: float
    epochs: int
    batch_size: int
    learning_rates: dict[str, float]  # by recipe


PRESETS = {
    "live": Preset(
        "mobilenetv3_large_100.ra_in1k", "imagenet", 448, "fc-m", 0.3, 140, 8, {"quick": 4e-3}
    ),
    # 1066 gives a 4:3 photo the 800-pixel shorter side that Mask R-CNN is usually run at.
    "r50": Preset(
        "resnet50.a1_in1k", "coco", 1066, "enc-fc", 0.5, 31, 2, {"paper": 1e-2, "quick": 1e-3}
    ),
    "rx101": Preset(
        "resnext101_32x8d.tv2_in1k",
        "imagenet",
        1066,
        "enc-fc",
        0.5,
        31,
        2,
        {"paper": 1e-5, "quick": 1e-3},
    ),
}
