"""What auxiliary views show of an object's back, along the photo's own rays."""

from collections.abc import Sequence

import numpy as np
import torch
from scipy import ndimage

from ..geometry.cache import View
from .front import Front

SAMPLES = 192  # along each ray


def carve(front: Front, views: Sequence[View]) -> tuple[np.ndarray, np.ndarray]:
    """Two depths (h, w): how far each ray can go before it enters space seen to be empty for good,
    and the same where a surface was seen there, or else 0."""
    cells = front.cells
    step = 2.5 * max(cells.shape) * front.cell / SAMPLES
    depths = torch.from_numpy(front.depth[cells][:, None] + step * np.arange(SAMPLES)).float()
    points = torch.from_numpy(front.rays[cells]).float()[:, None] * depths[..., None]
    free, touching = (torch.zeros_like(depths, dtype=torch.bool) for _ in range(2))
    for view in views:
        z, inside, pixel = view.locate(points)
        outline = (view.solid if view.mask is None else view.mask).numpy()
        beside = ~torch.from_numpy(ndimage.binary_dilation(outline))[pixel]
        there = view.depth[pixel]
        free |= inside & (beside | (z < there - step / 2)) | (~inside & ~_cut(outline))
        touching |= inside & ((z - there).abs() < 1.5 * step)
    # The ray may leave the object and enter it again, as through a mug. Its last surface counts.
    order = torch.arange(SAMPLES)
    seen = (order * (touching & ~free)).amax(1)
    last = (free & (order > seen[:, None])).logical_or(order == SAMPLES - 1).byte().argmax(1)
    limit, exits = np.full(cells.shape, np.inf), np.zeros(cells.shape)
    limit[cells] = (depths[:, 0] + step * (last - 1).clamp_min(0)).numpy()
    exits[cells] = limit[cells] * ((last - seen <= 2) & (seen > 0)).numpy()
    return limit, exits


def _cut(outline: np.ndarray) -> torch.Tensor:
    """Whether the object goes on past the view's frame."""
    return torch.tensor(bool(outline[[0, -1]].any() or outline[:, [0, -1]].any()))
