"""Coarse optical flow from tensor operations alone, so that it exports with the window graph."""

import torch
from torch import Tensor
from torch.nn import functional as F

from eventcut_export.models.blocks import shrink

SIZE, GRID = 64, 16
_LEVELS = (16, 32, 64)
_DAMPING = 5e-5
_NEAR_STILL = 0.03


def coordinates(size: int, like: Tensor) -> Tensor:
    """The x and y of each pixel's centre, from -1 to 1: (2, size, size)."""
    line = (torch.arange(size, device=like.device, dtype=like.dtype) + 0.5) * (2 / size) - 1
    return torch.stack([line.expand(size, size), line[:, None].expand(size, size)])


def optical_flow(before: Tensor, after: Tensor) -> Tensor:
    """Pyramidal Lucas-Kanade. Grey (N, 1, 64, 64) gives motion in pixels, (N, 2, 16, 16)."""
    flow = None
    for size in _LEVELS:
        old, new = (
            shrink(picture, SIZE // size) if size < SIZE else picture for picture in (before, after)
        )
        if flow is None:
            flow = _step(old, new)
            continue
        targets = F.interpolate(flow, (size, size), mode="bilinear") + coordinates(size, flow)
        new = F.grid_sample(
            new, targets.permute(0, 2, 3, 1), padding_mode="border", align_corners=False
        )
        flow = F.interpolate(flow, (size // 4, size // 4), mode="bilinear") + _step(old, new)
    assert flow is not None
    return flow * (SIZE / 2)


def _step(old: Tensor, new: Tensor) -> Tensor:
    """The least-squares shift of each 4x4 block, in half pictures."""
    both, change = F.pad(old + new, (1, 1, 1, 1), mode="replicate") / 4, old - new
    x, y = both[..., 1:-1, 2:] - both[..., 1:-1, :-2], both[..., 2:, 1:-1] - both[..., :-2, 1:-1]
    products = (x * x, x * y, y * y, x * change, y * change)
    sums = torch.cat([shrink(product, 4) for product in products], dim=1)
    sums = (sums + F.avg_pool2d(sums, 3, 1, 1, count_include_pad=False)) / 2
    xx, xy, yy, xt, yt = sums.split(1, dim=1)
    xx, yy = xx + _DAMPING, yy + _DAMPING
    shift = torch.cat([yy * xt - xy * yt, xx * yt - xy * xt], 1) / (xx * yy - xy * xy)
    return shift.clamp(-2, 2) * (2 / old.shape[-1])


def centre_weights(like: Tensor) -> Tensor:
    """Where the subject usually is: (16, 16), highest in the middle."""
    x, y = coordinates(GRID, like)
    return torch.exp(-1.5 * x**2 - 0.9 * y**2)


def split_camera(flow: Tensor) -> tuple[Tensor, Tensor]:
    """Return the camera's motion (N, 2), a median that favours the edges, and what is left."""
    weights = edges = (1.2 - centre_weights(flow))[None, None]
    for _ in range(4):
        camera = (flow * weights).sum((2, 3), keepdim=True) / weights.sum((2, 3), keepdim=True)
        rest = flow - camera
        weights = edges / ((rest * rest).sum(1, keepdim=True).sqrt() + _NEAR_STILL)
    return camera.flatten(1), rest
