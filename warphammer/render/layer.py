"""One source of geometry, drawn over a run of frames."""

from dataclasses import dataclass

from torch import Tensor


@dataclass(frozen=True, eq=False)
class Layer:
    """`colour` (T, h, w, C) uint8 and z-`depth` (T, h, w), both 0 in holes.

    `object` (T, h, w) marks the object's pixels in a layer that also holds other things. A layer
    may cover only a window of the frame, which starts at (`left`, `top`).
    """

    colour: Tensor
    depth: Tensor
    object: Tensor | None = None
    left: int = 0
    top: int = 0

    @property
    def window(self) -> tuple[slice, slice, slice]:
        """Indexes this layer's place in (T, H, W, ...) frames."""
        _, height, width = self.depth.shape
        return slice(None), slice(self.top, self.top + height), slice(self.left, self.left + width)

    def __getitem__(self, frames: slice) -> "Layer":
        marks = None if self.object is None else self.object[frames]
        return Layer(self.colour[frames], self.depth[frames], marks, self.left, self.top)
