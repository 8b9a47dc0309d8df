"""An object cut out of its picture, as a multi-view model is shown it."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from ..geometry.cameras import Size
from ..geometry.lift import fit_mask
from ..render.encoding import luminance
from ..tensors import resize, sample, to_bytes
from .outline import check_mask

MARGIN = 1.2


@dataclass(frozen=True, eq=False)
class Crop:
    """A `box` (left, top, width, height, as shares of the picture) resampled to `size`.

    `image` is the object on white in 0..1, and `grey` its luminance in bytes. Where the box leaves
    the picture, `mask` is False and `beyond` is True.
    """

    box: tuple[float, float, float, float]
    size: Size
    image: Tensor
    grey: Tensor
    mask: Tensor
    beyond: Tensor

    @classmethod
    def of(cls, image: Tensor, mask: Tensor, size: Size, whole: bool = False) -> "Crop":
        """A square about the object in `image` (H, W, 3) uint8, or else the `whole` picture."""
        check_mask(mask)
        own = Size.of(image)
        inside = fit_mask(mask, own, own)
        check_mask(inside)
        left, top, width, height = 0, 0, *own
        if not whole:
            (x0, x1), (y0, y1) = (
                inside.any(axis).nonzero()[[0, -1], 0].tolist() for axis in (0, 1)
            )
            width = height = round(MARGIN * (1 + max(x1 - x0, y1 - y0)))
            left, top = (x0 + x1 + 1 - width) // 2, (y0 + y1 + 1 - height) // 2
        margins = 0, 0, -left, left + width - own.width, -top, top + height - own.height

        def cut(values: Tensor) -> Tensor:
            return resize(F.pad(values, margins), size)

        kept = cut(255 * inside[..., None].byte())[..., 0] > 127
        grey = cut(to_bytes(luminance(image / 255))[..., None])
        return cls(
            (left / own.width, top / own.height, width / own.width, height / own.height),
            size,
            (cut(image) / 255).where(kept[..., None], 1),
            grey.where(kept[..., None], 255),
            kept,
            cut(torch.full_like(image[..., :1], 255))[..., 0] < 128,
        )

    def read(self, values: Tensor) -> Tensor:
        """A map (h, w, C) that spans the whole picture, at this crop's pixels."""
        x, y = (
            (start + extent * (torch.arange(side) + 0.5) / side) * 2 - 1
            for start, extent, side in zip(self.box[:2], self.box[2:], self.size, strict=True)
        )
        places = torch.stack(torch.meshgrid(x, y, indexing="xy"), 2)
        return sample(values.permute(2, 0, 1), places[None])[0].permute(1, 2, 0)
