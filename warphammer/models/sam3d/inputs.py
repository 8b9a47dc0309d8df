"""What SAM 3D is shown: the whole picture and a crop of it, as colours, mask and points."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from ...errors import InputError
from ..vit import SIDE

TO_MODEL_AXES = (-1.0, -1.0, 1.0)  # between OpenCV's and PyTorch3D's, either way
MARGIN = 1.2


@dataclass(frozen=True, eq=False)
class Inputs:
    """Each is (2, C, SIDE, SIDE), the crop first. `points` are less `shift`, over `scale`."""

    images: Tensor
    masks: Tensor
    points: Tensor
    shift: Tensor
    scale: float


def prepare(image: Tensor, mask: Tensor, points: Tensor) -> Inputs:
    """From colours (H, W, 3) in 0..1, a bool mask, and the whole scene's points in OpenCV axes."""
    rows, columns = (mask.any(axis).nonzero()[:, 0].tolist() or [0] for axis in (1, 0))
    spans = columns[-1] - columns[0], rows[-1] - rows[0]
    if min(spans) < 2:
        raise InputError("The mask is a line or a speck. Select the whole object.")
    points = points.where(points.isfinite(), torch.nan) * points.new_tensor(TO_MODEL_AXES)
    shift = points[mask].nanmedian(0).values
    scale = float((points - shift).abs().amax(2).nanmedian())
    if not scale > 0:
        raise InputError("The object has no usable depth. Check the depth map and the mask.")

    half = int(MARGIN * max(spans)) // 2
    left, right, top, bottom = (
        int((each[0] + each[-1]) / 2 + side) for each in (columns, rows) for side in (-half, half)
    )
    box = -left, right - mask.shape[1], -top, bottom - mask.shape[0]

    def both(values: Tensor, mode: str, unsquare: float = 0) -> Tensor:
        whole = values.permute(2, 0, 1)[None]
        squares = _squared(F.pad(whole, box), unsquare), _squared(whole, 0)
        smooth = mode == "bilinear"
        return torch.cat([F.interpolate(x, SIDE, mode=mode, antialias=smooth) for x in squares])

    return Inputs(
        both(image, "bilinear"),
        both(mask[..., None].float(), "nearest"),
        both((points - shift) / scale, "nearest", torch.nan),
        shift,
        scale,
    )


def _squared(x: Tensor, value: float) -> Tensor:
    tall, wide = (max(x.shape[2:]) - side for side in x.shape[2:])
    return F.pad(x, (wide // 2, wide - wide // 2, tall // 2, tall - tall // 2), value=value)
