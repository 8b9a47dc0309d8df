"""A coloured triangle mesh."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from ..errors import InputError
from ..limits import MAX_FACES
from ..tensors import sample

ON_SURFACE = 0.03  # of an object's diagonal


@dataclass(frozen=True, eq=False)
class Mesh:
    """`vertices` (N, 3) float32 and `faces` (M, 3) int64; grey unless it has colour.

    Colour is sRGB: `colours` (N, 3) in 0..1, or a `texture` (H, W, 3) uint8 with `uvs` (N, 2)
    whose origin is the top left. Given both, they multiply.
    """

    vertices: Tensor
    faces: Tensor
    colours: Tensor | None = None
    uvs: Tensor | None = None
    texture: Tensor | None = None

    def __post_init__(self) -> None:
        count = len(self.vertices)
        if not 0 < len(self.faces) <= MAX_FACES:
            raise InputError(
                f"The mesh has {len(self.faces):,} faces. It needs 1 to {MAX_FACES:,} triangles; "
                "a point cloud will not do."
            )
        fits = (
            self.vertices.shape == (count, 3)
            and self.faces.shape[1:] == (3,)
            and 0 <= int(self.faces.min()) <= int(self.faces.max()) < count
            and (self.colours is None or self.colours.shape == (count, 3))
            and (self.texture is None or self.texture.shape[2:] == (3,))
            and (self.texture is None or (self.uvs is not None and self.uvs.shape == (count, 2)))
        )
        if not fits:
            raise InputError("The mesh is damaged: its faces or colours do not match its vertices.")
        if not torch.isfinite(self.vertices).all():
            raise InputError("The mesh has vertices at NaN or infinity. Repair it in a 3D editor.")

    def colours_at(self, pick: Callable[[Tensor], Tensor]) -> Tensor | None:
        """The colours (M, 3) at the places for which `pick` takes values from those of vertices."""
        colours = None if self.colours is None else pick(self.colours)
        if self.texture is None or self.uvs is None:
            return colours
        places = (pick(self.uvs) % 1 * 2 - 1)[None, None]
        texels = sample(self.texture.permute(2, 0, 1) / 255, places)[0, :, 0].T
        return texels if colours is None else colours * texels

    @property
    def tolerance(self) -> float:
        """How close a point must be to count as lying on the mesh."""
        low, high = self.vertices.aminmax(dim=0)
        return ON_SURFACE * float((high - low).norm())
