"""Cameras from elsewhere, and their fitting to a photo's scene."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ..errors import InputError
from ..limits import check_frames
from .cache import Cache
from .cameras import DEFAULT_FPS, CameraPath, Size, check_intrinsics, check_poses
from .editing import retimed
from .subject import find_subject

FLIP = np.diag([1.0, -1.0, -1.0, 1.0])  # between OpenCV's axes and OpenGL's or glTF's, either way


@dataclass(frozen=True, eq=False)
class Recording:
    """`poses` (T, 4, 4) relative to the first, and what else their source knows.

    In the poses' units, the source's scene had a median `depth`, or its subject was at `reach`.
    With neither, the units are the scene's own.
    """

    poses: Tensor
    intrinsics: Tensor | None = None
    size: Size | None = None
    fps: float = DEFAULT_FPS
    depth: float | None = None
    reach: float | None = None

    def __post_init__(self) -> None:
        if not all(
            each is None or 0 < each < np.inf for each in (self.depth, self.reach, self.fps)
        ):
            raise InputError("Its scale or its frame rate is not a positive number.")

    @classmethod
    def of(
        cls,
        poses: np.ndarray,
        intrinsics: np.ndarray | None = None,
        size: Size | None = None,
        fps: float = DEFAULT_FPS,
        depth: float | None = None,
        scaleless: bool = False,
    ) -> "Recording":
        """From camera-to-world poses in any world. `scaleless` ones are measured by their aim."""
        check_frames(len(poses))
        check_poses(matrices := torch.tensor(poses).double())
        lenses = None if intrinsics is None else torch.tensor(intrinsics).float().view(-1, 3, 3)
        if lenses is not None:
            if len(lenses) not in (1, len(poses)):
                raise InputError(f"It has {len(poses)} poses but {len(lenses)} intrinsics.")
            check_intrinsics(lenses := lenses.expand(len(poses), 3, 3))
        relative = matrices[0].inverse() @ matrices
        reach = _reach(relative.numpy()) if scaleless else None
        return cls(relative.float(), lenses, size, fps, depth, reach)

    def fitted(
        self, cache: Cache, size: Size, frames: int, fps: float, scale: float = 1
    ) -> CameraPath:
        """The same move from the photo's camera, with the photo's lens and the source's zoom."""
        photo, poses = cache.photo, self.poses.clone()
        if self.depth:
            scale *= photo.median_depth / self.depth
        elif self.reach:
            scale *= float(np.linalg.norm(find_subject(cache).pivot)) / self.reach
        poses[:, :3, 3] *= scale
        lenses = photo.intrinsics.cpu().repeat(len(poses), 1, 1)
        if self.intrinsics is not None:
            lenses[:, :2, :2] *= self.intrinsics[:, :1, :1] / self.intrinsics[0, 0, 0]
        path = CameraPath(poses, lenses, photo.size, fps, photo.median_depth)
        return retimed(path, frames).framed(size)


def _reach(poses: np.ndarray) -> float | None:
    """How far from the first camera the lines of sight meet, if they do."""
    sights = poses[:, :3, 2]
    across = np.eye(3) - sights[:, :, None] * sights[:, None]
    if np.linalg.eigvalsh(across.mean(0))[0] < 0.005:  # all but parallel
        return None
    point = np.linalg.solve(across.sum(0), (across @ poses[:, :3, 3:]).sum(0))[:, 0]
    return float(np.linalg.norm(point)) if point[2] > 1e-6 else None
