"""The networks on offer, and how each is trained unless told otherwise."""

from dataclasses import dataclass

from surehand.merging.clustering import MergeRules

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
class Design:
    """A kind of network. `network.designs` has the torch code for each, by name."""

    name: str
    dropout_sites: tuple[str, ...]
    merging: MergeRules
    has_rcnn_shape: bool
    has_graphs: bool  # it is exported to ONNX, and so runs without torch
    has_guards: bool


# `live` samples share their candidates, so repeats are removed after merging.
LIVE = Design(
    "live",
    ("fc-m", "none"),
    MergeRules(min_support=0.08, max_overlap=0.4),
    has_rcnn_shape=False,
    has_graphs=True,
    has_guards=True,
)
RCNN = Design(
    "rcnn", DROPOUT_SITES, MergeRules(), has_rcnn_shape=True, has_graphs=False, has_guards=False
)


@dataclass(frozen=True)
class Preset:
    design: Design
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
        LIVE, "mobilenetv3_large_100.ra_in1k", "imagenet", 448, "fc-m", 0.5, 140, 8, {"quick": 4e-3}
    ),
    # 1066 gives a 4:3 photo the 800-pixel shorter side that Mask R-CNN is usually run at.
    "r50": Preset(
        RCNN, "resnet50.a1_in1k", "coco", 1066, "enc-fc", 0.5, 31, 2, {"paper": 1e-2, "quick": 1e-3}
    ),
    "rx101": Preset(
        RCNN,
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
