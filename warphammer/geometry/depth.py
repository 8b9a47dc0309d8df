"""Depth maps: what their numbers mean, and how to resample and clean them."""

from typing import Literal

import numpy as np
import torch
import torch.nn.functional as F
from scipy import ndimage
from torch import Tensor

from ..errors import InputError
from ..tensors import fill_nearest
from .cameras import Size

DepthKind = Literal["inverse", "relative", "metric"]
DEFAULT_RANGE = 10.0  # farthest over nearest distance, for maps that do not say

# Slopes are tangents of the angle between a surface's normal and the ray that sees it.
FLYING_SLOPE = 6.0
SKIRT_SLOPE = 2.5


def single_channel(picture: Tensor) -> Tensor:
    """The grey values (H, W) of a depth picture (H, W, C)."""
    colours = picture[::4, ::4, :3].float().nan_to_num(0, 0, 0)
    if (colours.amax(-1) - colours.amin(-1)).mean() > 0.05 * colours.abs().max():
        raise InputError("The depth map is in colour. Use the depth model's grey output.")
    return picture[..., 0]


def to_distance(values: Tensor, kind: DepthKind, depth_range: float = DEFAULT_RANGE) -> Tensor:
    """Turn a depth picture (H, W) into z-depth.

    `metric` values are distances already. In the others near is white, and the values are linear
    in 1 / distance (`inverse`) or in distance (`relative`); they spread from 1 to `depth_range`.
    """
    values = values.float()
    if kind == "metric":
        return values
    if not depth_range > 1:
        raise InputError(f"The depth range is {depth_range}. It must be above 1.")
    known = values[values.isfinite()]
    if not len(known):
        return values
    nearness = (values - known.min()) / (known.max() - known.min()).clamp_min(1e-12)
    sky = touching_top(nearness.cpu().numpy() <= 0) & bool(known.max() > known.min())
    nearness = _unband(nearness)
    if kind == "inverse":
        depth = 1 / (nearness * (1 - 1 / depth_range) + 1 / depth_range)
    else:
        depth = depth_range - nearness * (depth_range - 1)
    return depth.masked_fill(torch.from_numpy(sky).to(depth.device), torch.inf)


def _unband(nearness: Tensor) -> Tensor:
    """Smooth the terraces of an 8-bit map away, moving no value out of its own level."""
    values = nearness.cpu().numpy()
    levels = np.unique(values[np.isfinite(values)][:: max(1, values.size // 2**20)])
    if not 16 < len(levels) <= 256 or not np.isfinite(values).all():
        return nearness
    half = np.diff(levels).min() / 2
    smooth = values
    for width in (9, 5, 3):
        smooth = ndimage.uniform_filter(smooth, width).clip(values - half, values + half)
    return torch.from_numpy(smooth.clip(0, 1)).to(nearness.device)


def touching_top(region: np.ndarray) -> np.ndarray:
    """The parts of `region` that reach the top edge and are large enough to be sky."""
    labels, count = ndimage.label(region)
    keep = np.zeros(count + 1, bool)
    keep[labels[0]] = True
    keep &= np.bincount(labels.ravel()) > 0.004 * region.size
    keep[0] = False
    return keep[labels]


def resample_inverse(inverse: Tensor, size: Size) -> Tensor:
    """Resample inverse depth (H, W): smoothly on surfaces, and never between two of them."""
    if Size.of(inverse) == size:
        return inverse
    shape = (size.height, size.width)
    nearest = F.interpolate(inverse[None, None], shape, mode="nearest-exact")[0, 0]
    smooth = F.interpolate(inverse[None, None], shape, mode="bilinear")[0, 0]
    padded = F.pad(inverse[None], (1, 1, 1, 1), mode="replicate")[0]
    bend = padded[1:-1].diff(2, 1).abs_().add_(padded[:, 1:-1].diff(2, 0).abs_())
    bend = F.interpolate(bend[None, None], shape, mode="nearest-exact")[0, 0]
    change = (smooth - nearest).abs()
    return smooth.where((bend.minimum(change) < 0.01 * nearest) & (change < 0.2 * nearest), nearest)


def remove_flying(inverse: np.ndarray, focal: float) -> np.ndarray:
    """Move the pixels that float between two surfaces onto the closer one in the picture.

    Depth models blur each edge into a ramp that nearly follows the camera's rays. Ground near the
    horizon is as steep, but a plane's slope in inverse depth is constant and a ramp's is a narrow
    peak. No pixel is dropped, so the photo's own view has no outlines.
    """
    slope = np.hypot(_sustained_slope(inverse, 0), _sustained_slope(inverse, 1))
    reach = max(3, round(max(inverse.shape) / 100))
    peak = slope > 2 * ndimage.grey_opening(slope, size=4 * reach + 1)
    steepness = slope * focal / inverse * peak
    flying = steepness > FLYING_SLOPE
    # In a rendered or scanned map most edges are clean steps, and a broad steep patch is real.
    steps = np.hypot(*np.gradient(np.log(inverse)))
    steps = np.minimum(steps, 0.1) * (steps * focal > FLYING_SLOPE)
    broad = ndimage.binary_opening(flying, np.ones((2, 2), bool))
    if steps[flying].sum() > 0.4 * steps.sum():
        flying |= ndimage.binary_dilation(broad, iterations=reach, mask=steepness > SKIRT_SLOPE)
    else:
        flying = (steepness > 3 * FLYING_SLOPE) & ~broad
    if flying.all() or not flying.any():
        return inverse
    # Along the tear, a pixel joins the side that its own depth is closer to.
    filled = fill_nearest(inverse, ~flying)
    sides = np.lib.stride_tricks.sliding_window_view(np.pad(filled, 1, "edge"), (3, 3))
    sides = sides[flying].reshape(-1, 9)
    closest = np.abs(sides - inverse[flying, None]).argmin(1)
    filled[flying] = sides[np.arange(len(sides)), closest]
    return filled


def _sustained_slope(values: np.ndarray, axis: int) -> np.ndarray:
    """The lesser of the slopes on a pixel's two sides; 0 beside a step and on a ridge."""
    before = np.diff(values, axis=axis, prepend=values.take([0], axis))
    after = np.diff(values, axis=axis, append=values.take([-1], axis))
    return np.minimum(np.abs(before), np.abs(after)) * (np.sign(before) == np.sign(after))
