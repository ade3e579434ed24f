"""The windows of the trunk's maps that the heads read."""

import torch
from torch import Tensor
from torch.nn import functional
from torchvision.ops import roi_align


def mask_windows(boxes: Tensor) -> Tensor:
    """Boxes (N, 4) with a margin, so that a box that is a little off still holds its part."""
    sides = boxes[:, 2:4] - boxes[:, :2]
    margin = 0.1 * sides + 0.06 * sides.amax(1, keepdim=True) + 4
    return torch.cat([boxes[:, :2] - margin, boxes[:, 2:4] + margin], 1)


def crop(maps: Tensor, owners: Tensor, windows: Tensor, size: int, stride: int) -> Tensor:
    """Windows (N, 4) of maps (B, C, h, w) as (N, C, size, size); `owners` (N,) index into B."""
    if maps.requires_grad and torch.is_grad_enabled():
        return _sampled(maps, owners, windows / stride, size)
    regions = torch.cat([owners[:, None].to(windows.dtype), windows], 1)
    return roi_align(maps, regions, (size, size), 1 / stride, 1, aligned=True)


def _sampled(maps: Tensor, owners: Tensor, windows: Tensor, size: int) -> Tensor:
    """RoIAlign as one grid over the maps stacked top to bottom, whose gradient is far quicker."""
    images, _, height, width = maps.shape
    steps = (torch.arange(size, device=maps.device) + 0.5) / size
    starts, ends = windows[..., None].split(2, 1)
    x, y = (starts + steps * (ends - starts) - 0.5).unbind(1)  # (N, size), in cells
    near = ((y >= -1) & (y <= height))[:, :, None] & ((x >= -1) & (x <= width))[:, None]
    x, y = x.clamp(0, width - 1), y.clamp(0, height - 1) + owners[:, None] * height
    across, down = (2 * x + 1) / width - 1, (2 * y + 1) / (images * height) - 1
    grid = torch.stack(torch.broadcast_tensors(across[:, None], down[:, :, None]), -1)
    stacked = maps.transpose(0, 1).flatten(1, 2)
    values = functional.grid_sample(stacked[None], grid.flatten(0, 1)[None], align_corners=False)
    return (values[0].unflatten(1, (-1, size)) * near).transpose(0, 1)
