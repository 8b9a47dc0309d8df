"""Marks the object in a view, and makes the depth agree with its outline."""

from dataclasses import replace

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from ..errors import InputError
from ..geometry.cache import View
from ..geometry.lift import fit_mask
from ..tensors import fill_nearest

MIN_PIXELS = 16
BLUR = 1 / 70  # of the picture: how far a depth model's edge may stray from the true outline


def check_mask(mask: Tensor) -> None:
    if not (mask > 0.5).any():
        raise InputError(
            "The mask is empty. Click on the object in Object Segment, or give a mask that is "
            "white on it. (Load Image's mask is empty unless it is painted or transparent.)"
        )


def looks_inverted(view: View, mask: Tensor) -> bool:
    """Whether the object lies behind nearly all around it, as if near and far were swapped."""
    inside = fit_mask(mask, view.size, view.grid).numpy()
    ring = ndimage.binary_dilation(inside, iterations=max(3, max(view.grid) // 60)) & ~inside
    if not ring.any():
        return False
    depth = view.depth.cpu().numpy()
    own = fill_nearest(depth, inside)[ring]
    return bool((depth[ring] < 0.97 * own).mean() > 0.5 and (depth[ring] > 1.03 * own).mean() < 0.1)


def mark_object(view: View, mask: Tensor) -> View:
    """The view with `mask` (H, W; any size; 1 on the object) as its object. On the CPU."""
    check_mask(mask)
    inside = fit_mask(mask, view.size, view.grid).numpy()
    if inside.sum() < MIN_PIXELS:
        raise InputError(
            "The mask is only a few pixels. Select the whole object, or crop the photo."
        )
    inverse = 1 / view.depth.cpu().numpy().clip(1e-30)
    if not (inverse[inside] > 0).any():
        raise InputError("The mask lies wholly on sky, which has no depth. Check the mask.")
    if inside[[0, -1]].mean() > 0.9 and inside[:, [0, -1]].mean() > 0.9 and not inside.all():
        raise InputError(
            "The mask runs all round the picture's edge, so it marks the background. The object "
            "must be white: invert the mask. (Load Image's mask is white where it is transparent.)"
        )
    if not (inverse[inside] > 0).all():
        inverse = np.where(inside, fill_nearest(inverse, inside & (inverse > 0)), inverse)
    if not inside.all():
        reach = max(2.0, BLUR * max(inside.shape))
        box, focal = surroundings(inside, int(3 * reach)), float(view.grid_intrinsics[0, 0])
        inverse[box] = _follow_outline(inverse[box], inside[box], reach, focal)
    depth = 1 / torch.from_numpy(inverse)
    return replace(
        view, depth=depth.to(view.depth.device), mask=torch.from_numpy(inside).to(view.depth.device)
    )


def surroundings(mask: np.ndarray, margin: int) -> tuple[slice, ...]:
    """The box of a mask that is not empty, and that many pixels about it."""
    (tight,) = ndimage.find_objects(mask.astype(np.uint8))
    return tuple(slice(max(0, part.start - margin), part.stop + margin) for part in tight)


def _follow_outline(
    inverse: np.ndarray, inside: np.ndarray, reach: float, focal: float
) -> np.ndarray:
    """Where the depth edge misses the outline, give the pixels between them their own side's depth.

    Otherwise a rim of background travels with the object, and a rim of the object stays behind.
    """
    inward, outward = (ndimage.distance_transform_edt(side) for side in (inside, ~inside))
    spine = inside & (inward >= ndimage.maximum_filter(inward, 5)) & (inward > 0.3 * reach)
    core, clear = (inward > reach) | spine, outward > reach
    if not (core.any() and clear.any()):
        return inverse
    own, behind = fill_nearest(inverse, core), fill_nearest(inverse, clear)
    step = fill_nearest(inverse, inside) - fill_nearest(inverse, ~inside)
    gap, rise = own - behind, own / focal  # a 45 degree slope changes by `rise` each pixel
    apart = np.clip(gap / (reach * rise) - 3, 0, 1)  # 0 where the object meets the ground
    rim = (inward == 1) & (apart == 1)
    if not rim.any() or np.median(step[rim] / gap[rim]) > 0.7:
        # The edge is a clean step and mostly in place. Move only what is plainly the other side's.
        mine, other = np.where(inside, own, behind), np.where(inside, behind, own)
        misplaced = (apart == 1) & ~clear & (np.abs(inverse - other) < 0.25 * gap)
        return np.where(misplaced, mine, inverse)
    cleared = inverse + (np.minimum(inverse, behind) - inverse) * apart * ~clear
    return np.where(inside, _firm_up(inverse, inward, reach, focal), cleared).astype(np.float32)


def _firm_up(inverse: np.ndarray, inward: np.ndarray, reach: float, focal: float) -> np.ndarray:
    """Rebuild the rim and the thin parts of a blurred object from its thick parts."""
    inside = inward > 0
    box = surroundings(inside, 0)
    level, inward = np.log(inverse[box].clip(1e-30), dtype=np.float64), inward[box]
    band = min(2 * reach, float(inward.max()))
    trust = np.clip(inward / band, 0, 1) ** 4
    # Thin parts often take the background's depth whole, and a mask may take in some background.
    low, middle, high = np.quantile(level[trust > 0.2], [0.2, 0.5, 0.8])
    extent = max(level.shape) / focal
    trust *= (
        np.exp(-(((level - middle) / min(0.6 * extent, 0.15 * extent + high - low)) ** 4)) + 1e-9
    )
    body = np.zeros((2, *level.shape))
    for width, share in ((reach, 1), (3 * reach, 0.02), (9 * reach, 4e-4)):
        body += share * _blur(np.stack([level * trust, trust]), width)
    body = (body[0] + 1e-12 * middle) / (body[1] + 1e-12)
    rounding = 0.5 * band * (1 - np.sqrt(1 - (1 - np.clip(inward / band, 0, 1)) ** 2)) / focal
    level = body + (level - body) * trust
    # Against a far background, models exaggerate relief. Flatten it about the object's foot.
    relief = np.ptp(np.quantile(level[inward > 0], [0.03, 0.97])) * focal
    foot = level[inward > 0][-max(1, int(inside.sum()) // 20) :].mean()
    level = foot + (level - foot) * min(1, 0.7 * level.shape[1] / max(relief, 1e-9))
    firm = inverse.copy()
    firm[box] = np.exp(level - rounding)
    return firm


def _blur(planes: np.ndarray, width: float) -> np.ndarray:
    """Nearly a Gaussian of that width on each of (n, h, w) planes, at a cost that does not grow."""
    side = 2 * round(width) + 1
    for _ in range(3):
        planes = ndimage.uniform_filter(planes, (1, side, side), mode="constant")
    return planes
