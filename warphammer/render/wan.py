"""A warp in the forms that Wan's VACE and Uni3C read. A mask is 1 where they must generate."""

from dataclasses import replace

from torch import Tensor

from .compose import compose, flatten
from .encoding import Encoding
from .warp import Progress, Warp, batches

GREY = 0.5  # to Wan, no signal


def for_uni3c(warp: Warp, on_frames: Progress | None = None) -> tuple[Tensor, Tensor]:
    return _composed(warp, warp.encoding or Encoding(), on_frames)


def for_vace(warp: Warp, grow: int, on_frames: Progress | None = None) -> tuple[Tensor, Tensor]:
    """The photo is kept; under the mask lie the object's depth, and holes `grow` pixels wider."""
    encoding = replace(warp.encoding or Encoding("depth", "depth"), control=True)
    images, masks = _composed(warp, encoding, on_frames)
    for frames in batches(len(warp), warp.path.size.pixels, warp.device) if grow else ():
        near = flatten(warp, frames).depth == 0
        for lines in (near, near.mT):
            holes = lines.clone()
            for step in range(1, grow + 1):
                lines[:, step:] |= holes[:, :-step]
                lines[:, :-step] |= holes[:, step:]
        rim = near & (masks[frames] < 1)
        images[frames].masked_fill_(rim[..., None], GREY)
        masks[frames].masked_fill_(rim, 1)
    return images, masks


def _composed(warp: Warp, encoding: Encoding, on_frames: Progress | None) -> tuple[Tensor, Tensor]:
    fused = replace(warp, encoding=replace(encoding, layout="fused"))
    return compose(fused, holes=(GREY, GREY, GREY), invert_mask=True, on_frames=on_frames)
