"""Pinhole cameras: OpenCV axes, camera-to-world poses, pixel centres at +0.5."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor

from ..errors import InputError
from ..limits import check_frames, check_pixels

DEFAULT_FOV = 55.0  # degrees across the longer side: a 35 mm lens, between a phone's and a camera's
DEFAULT_FPS = 24.0


class Size(NamedTuple):
    width: int
    height: int

    @classmethod
    def of(cls, image: Tensor) -> "Size":
        """The size of an (H, W, ...) tensor."""
        return cls(image.shape[1], image.shape[0])

    @property
    def pixels(self) -> int:
        return self.width * self.height

    def scaled(self, factor: float, multiple: int = 1) -> "Size":
        width, height = (max(2, multiple, round(s * factor / multiple) * multiple) for s in self)
        return Size(width, height)

    def within(self, pixels: int, multiple: int = 1) -> "Size":
        """This shape, shrunk if need be to about `pixels`."""
        return self.scaled(min(1.0, math.sqrt(pixels / self.pixels)), multiple)

    def cover(self, other: "Size") -> float:
        """The least scale at which this size covers `other`."""
        return max(other.width / self.width, other.height / self.height)


def intrinsics_from_fov(size: Size, fov: float | None = None) -> Tensor:
    """Centred (3, 3) intrinsics for a horizontal field of view in degrees; None is a usual lens."""
    if fov is not None and not 0.5 <= fov <= 170:
        raise InputError(f"The field of view is {fov} degrees. It must be between 0.5 and 170.")
    side, angle = (max(size), DEFAULT_FOV) if fov is None else (size.width, fov)
    focal = side / 2 / math.tan(math.radians(angle) / 2)
    return torch.tensor([[focal, 0, size.width / 2], [0, focal, size.height / 2], [0, 0, 1]])


def horizontal_fov(intrinsics: Tensor, size: Size) -> float:
    return math.degrees(2 * math.atan(size.width / 2 / float(intrinsics[0, 0])))


def resize_intrinsics(intrinsics: Tensor, old: Size, new: Size) -> Tensor:
    """(..., 3, 3) intrinsics of the same picture on another pixel grid."""
    scale = intrinsics.new_tensor([new.width / old.width, new.height / old.height, 1])
    return intrinsics * scale[:, None]


def crop_intrinsics(intrinsics: Tensor, left: float, top: float) -> Tensor:
    """(..., 3, 3) intrinsics of the part of the picture that starts at (left, top)."""
    return intrinsics - intrinsics.new_tensor([[0, 0, left], [0, 0, top], [0, 0, 0]])


def pixel_rays(size: Size, intrinsics: Tensor) -> Tensor:
    """The ray through each pixel centre, scaled to z = 1: (..., H, W, 3)."""
    x, y = (torch.arange(side, device=intrinsics.device) + 0.5 for side in size)
    k = intrinsics[..., None, None]
    y = (y[:, None] - k[..., 1, 2, :, :]) / k[..., 1, 1, :, :]
    x = (x - k[..., 0, 2, :, :] - k[..., 0, 1, :, :] * y) / k[..., 0, 0, :, :]
    return torch.stack([x, y.expand_as(x), torch.ones_like(x)], -1)


def unproject(depth: Tensor, intrinsics: Tensor) -> Tensor:
    """Lift z-depth (H, W) to camera-space points (H, W, 3). Invalid depth gives NaN."""
    depth = depth.where(depth.isfinite() & (depth > 0), torch.nan)
    return pixel_rays(Size.of(depth), intrinsics) * depth[..., None]


def check_intrinsics(intrinsics: Tensor) -> None:
    last_row = intrinsics[..., 2, :] - intrinsics.new_tensor([0, 0, 1])
    focal = intrinsics.diagonal(dim1=-2, dim2=-1)
    if not (intrinsics.isfinite().all() and focal.min() > 0 and last_row.abs().max() < 1e-4):
        raise InputError(
            "Intrinsics must be [[fx, 0, cx], [0, fy, cy], [0, 0, 1]] with fx, fy > 0."
        )


def check_poses(poses: Tensor) -> None:
    """Refuse (T, 4, 4) poses that are not a rotation and a translation."""
    poses = poses.cpu().double()
    rotation = poses[:, :3, :3]
    skewed = (rotation.mT @ rotation - torch.eye(3)).abs().amax((1, 2)) > 5e-3
    faults = {
        "holds NaN or infinity": ~poses.isfinite().flatten(1).all(1),
        "does not end in the row 0 0 0 1": (poses[:, 3] - torch.eye(4)[3]).abs().amax(1) > 1e-4,
        "scales or shears": skewed,
        "mirrors the scene": rotation.nan_to_num().det() < 0,
    }
    for fault, found in faults.items():
        if found.any():
            raise InputError(
                f"Camera pose {int(found.nonzero()[0])} is not rigid: it {fault}. Poses are "
                "camera-to-world matrices of a rotation and a translation, in OpenCV axes."
            )


@dataclass(frozen=True, eq=False)
class CameraPath:
    """One camera per frame: `poses` (T, 4, 4) and `intrinsics` (T, 3, 3) in pixels of `size`.

    `depth` is the median depth of the scene that it was made for, if that is known.
    """

    poses: Tensor
    intrinsics: Tensor
    size: Size
    fps: float = DEFAULT_FPS
    depth: float | None = None

    def __post_init__(self) -> None:
        check_frames(len(self.poses))
        check_pixels(*self.size, "The frame")
        if self.poses.shape[1:] != (4, 4) or self.intrinsics.shape != (len(self), 3, 3):
            raise InputError("A path needs poses of shape (T, 4, 4) and intrinsics of (T, 3, 3).")
        if not 0.01 <= self.fps <= 1000:
            raise InputError(f"The frame rate is {self.fps}. It must be between 0.01 and 1000.")
        check_poses(self.poses)
        check_intrinsics(self.intrinsics)

    def __len__(self) -> int:
        return len(self.poses)

    def __getitem__(self, frames: slice | Tensor) -> "CameraPath":
        return replace(self, poses=self.poses[frames], intrinsics=self.intrinsics[frames])

    def framed(self, size: Size) -> "CameraPath":
        """The same cameras at another size: scaled to cover it and cropped, not stretched."""
        scale = self.size.cover(size)
        intrinsics = self.intrinsics * self.intrinsics.new_tensor([[scale], [scale], [1]])
        left, top = ((old * scale - new) / 2 for old, new in zip(self.size, size, strict=True))
        return replace(self, intrinsics=crop_intrinsics(intrinsics, left, top), size=size)

    def projections(self) -> Tensor:
        """(T, 3, 4) float64 matrices on the CPU, from world points to (x z, y z, z) in pixels."""
        return self.intrinsics.cpu().double() @ self.poses.cpu().double().inverse()[:, :3]
