"""Finds sky for depth models that give it a distance like anything else."""

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from ..tensors import resize
from .cameras import Size
from .depth import touching_top

PIXELS = 400 * 400


def find_sky(image: Tensor, depth: Tensor) -> Tensor:
    """(h, w) bool: a smooth blue or bright region along the top that is behind the rest.

    A bare bright wall behind everything else may pass too, and then serves as a backdrop.
    """
    size = Size.of(image).within(PIXELS)
    colour = resize(image.cpu(), size).numpy() / np.float32(255)
    distance = resize(depth.cpu().float().nan_to_num(0, 0, 0)[..., None], size)[..., 0].numpy()
    red, green, blue = np.moveaxis(colour, -1, 0)
    is_blue = (blue > red + 0.05) & (blue > green - 0.03) & (blue > 0.2)
    is_bright = (colour.min(-1) > 0.55) & (np.ptp(colour, axis=-1) < 0.25) & (blue > red - 0.1)
    rough = ndimage.morphological_gradient(colour, (3, 3, 1)).max(-1) > 0.04
    candidate = (is_blue | is_bright) & (distance > np.quantile(distance, 0.2))
    labels, count = ndimage.label(touching_top(ndimage.grey_opening(candidate & ~rough, 7)))

    sky = np.zeros_like(candidate)
    for label in range(1, count + 1):
        region = labels == label
        reaches_floor = region[-size.height // 8 :].mean() > 0.1
        behind = np.median(distance[region]) / np.median(distance[~region]).clip(1e-30)
        # White could be a ceiling or a wall, so it needs more proof than blue.
        likely = is_blue[region].mean() > 0.3 or (behind > 1.15 and region[0].mean() > 0.5)
        if likely and behind > 0.9 and not reaches_floor:
            sky |= region
    if sky.any():  # take in the edges of clouds, and the sky right up to the skyline
        sky = ndimage.binary_dilation(sky, iterations=3, mask=candidate)
        above = np.maximum.accumulate(sky[::-1])[::-1]
        sky = ndimage.binary_propagation(sky, mask=sky | (candidate & above))
    return torch.from_numpy(sky)
