"""The windows of the trunk's maps that the heads read."""

import torch
from torch import Tensor
from torchvision.ops import roi_align


def mask_windows(boxes: Tensor) -> Tensor:
    """Boxes (N, 4) with a margin, so that a box that is a little off still holds its part."""
    sides = boxes[:, 2:4] - boxes[:, :2]
    margin = 0.1 * sides + 0.06 * sides.amax(1, keepdim=True) + 4
    return torch.cat([boxes[:, :2] - margin, boxes[:, 2:4] + margin], 1)


def crop(maps: Tensor, owners: Tensor, windows: Tensor, size: int, stride: int) -> Tensor:
    """Windows (N, 4) of maps (B, C, h, w) as (N, C, size, size); `owners` (N,) index into B."""
    if maps.requires_grad and torch.is_grad_enabled():
        return _as_products(maps, owners, windows / stride, size)
    regions = torch.cat([owners[:, None].to(windows.dtype), windows], 1)
    return roi_align(maps, regions, (size, size), 1 / stride, 1, aligned=True)


def _as_products(maps: Tensor, owners: Tensor, windows: Tensor, size: int) -> Tensor:
    """RoIAlign as two matrix products. Its own gradient takes a ninth of a step on a CPU."""
    order = owners.argsort(stable=True)
    counts = owners.long().bincount(minlength=len(maps)).tolist()
    _, channels, height, width = maps.shape
    down = _bilinear_weights(windows[order, 1::2], size, height)
    across = _bilinear_weights(windows[order, ::2], size, width)
    images = maps.permute(0, 2, 3, 1).flatten(2).unbind()  # each (h, w * C)
    rows = torch.cat([own @ image for own, image in zip(down.split(counts), images, strict=True)])
    columns = rows.unflatten(2, (width, channels)).transpose(1, 2).flatten(2)  # (N, w, size * C)
    return (across @ columns)[order.argsort()].unflatten(2, (size, channels)).permute(0, 3, 2, 1)


def _bilinear_weights(spans: Tensor, size: int, cells: int) -> Tensor:
    """(N, size, cells) for `size` even samples of each span (N, 2). Far outside, they are 0."""
    steps = (torch.arange(size, device=spans.device) + 0.5) / size
    places = (spans[:, :1] + steps * spans.diff() - 0.5)[..., None]
    gaps = places.clamp(0, cells - 1) - torch.arange(cells, device=spans.device)
    return (1 - gaps.abs()).relu() * ((places >= -1) & (places <= cells))
