"""The cache: all that is known of a scene's geometry."""

from dataclasses import dataclass, field

import torch
from torch import Tensor

from ..errors import InputError
from ..tensors import moved
from .cameras import (
    CameraPath,
    Size,
    check_intrinsics,
    check_poses,
    resize_intrinsics,
    unproject,
)
from .mesh import Mesh


@dataclass(frozen=True, eq=False)
class View:
    """A picture lifted to 3D.

    `image` is (H, W, C) uint8 and `intrinsics` are in its pixels. `depth` is z-depth on a grid
    (h, w) that spans the same picture: inf is sky and 0 is nothing. `mask` (h, w) is the object.
    """

    image: Tensor
    depth: Tensor
    intrinsics: Tensor
    pose: Tensor = field(default_factory=lambda: torch.eye(4))
    mask: Tensor | None = None

    def __post_init__(self) -> None:
        fits = (
            (self.image.ndim, self.image.dtype) == (3, torch.uint8)
            and (self.depth.ndim, self.depth.dtype) == (2, torch.float32)
            and (self.intrinsics.shape, self.pose.shape) == ((3, 3), (4, 4))
            and min(*self.size, *self.grid) >= 2
            and (
                self.mask is None
                or (self.mask.shape, self.mask.dtype) == (self.depth.shape, torch.bool)
            )
        )
        if not (fits and (self.depth >= 0).all() and self.solid.any()):
            raise InputError("A view's image, depth, mask and camera do not fit together.")
        check_intrinsics(self.intrinsics)
        check_poses(self.pose[None])

    @property
    def size(self) -> Size:
        return Size.of(self.image)

    @property
    def grid(self) -> Size:
        return Size.of(self.depth)

    @property
    def grid_intrinsics(self) -> Tensor:
        return resize_intrinsics(self.intrinsics, self.size, self.grid)

    @property
    def solid(self) -> Tensor:
        """(h, w): where there is a surface, as opposed to sky or nothing."""
        return self.depth.isfinite() & (self.depth > 0)

    @property
    def median_depth(self) -> float:
        return float(self.depth[self.solid].median())

    def points(self) -> Tensor:
        """(h, w, 3) in the view's own camera; NaN where there is no surface."""
        return unproject(self.depth, self.grid_intrinsics)

    def world_points(self) -> Tensor:
        return self.points() @ self.pose[:3, :3].T + self.pose[:3, 3]

    def locate(self, points: Tensor) -> tuple[Tensor, Tensor, tuple[Tensor, Tensor]]:
        """World points' depths, whether they are in the frame, and the nearest pixels' indices."""
        local = (points - self.pose[:3, 3]) @ self.pose[:3, :3]
        x, y, z = (local @ self.grid_intrinsics.T).unbind(-1)
        x, y, (width, height) = x / z, y / z, self.grid
        inside = (z > 0) & (x >= 0) & (x < width) & (y >= 0) & (y < height)
        row, column = y.nan_to_num().clamp(0, height - 1), x.nan_to_num().clamp(0, width - 1)
        return z, inside, (row.long(), column.long())

    def grid_camera(self) -> CameraPath:
        """The view's own camera, one pixel to each depth sample."""
        return CameraPath(self.pose[None], self.grid_intrinsics[None], self.grid)


@dataclass(frozen=True, eq=False)
class Cache:
    """Lifted colour `views`, the photo first; the object's `mesh`; auxiliary points.

    Auxiliary points are lifted views with one channel, luminance, so their colour cannot leak.
    """

    views: tuple[View, ...]
    mesh: Mesh | None = None
    aux: tuple[View, ...] = ()

    def __post_init__(self) -> None:
        if not self.views or any(view.image.shape[2] != 3 for view in self.views):
            raise InputError("A cache needs at least one view, and its views must be RGB.")
        if any(view.image.shape[2] != 1 for view in self.aux):
            raise InputError("Auxiliary views hold luminance only: one channel.")

    @property
    def photo(self) -> View:
        return self.views[0]

    def to(self, device: torch.device | str) -> "Cache":
        return moved(self, device)
