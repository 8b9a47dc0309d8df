"""New camera paths from old ones. Each starts at the photo's camera."""

from dataclasses import replace

import numpy as np
import torch
from scipy.interpolate import CubicSpline, PchipInterpolator
from scipy.spatial.transform import Rotation, Slerp
from torch import Tensor

from ..limits import check_frames
from .cameras import CameraPath
from .paths import EASINGS


def retimed(path: CameraPath, frames: int, easing: str = "linear") -> CameraPath:
    """The same move in that many frames."""
    check_frames(frames)
    if len(path) == 1:
        return path[torch.zeros(frames, dtype=torch.int64)]
    return sampled(path, np.linspace(0, 1, len(path)), EASINGS[easing](np.linspace(0, 1, frames)))


def sampled(path: CameraPath, times: np.ndarray, wanted: np.ndarray) -> CameraPath:
    """The cameras at the `wanted` times, of a path whose own are at `times`."""
    old, poses = path.poses.cpu().double().numpy(), np.tile(np.eye(4), (len(wanted), 1, 1))
    wanted = wanted.clip(times[0], times[-1])
    poses[:, :3, :3] = Slerp(times, Rotation.from_matrix(old[:, :3, :3]))(wanted).as_matrix()
    poses[:, :3, 3] = CubicSpline(times, old[:, :3, 3])(wanted)
    lenses = PchipInterpolator(times, path.intrinsics.cpu().numpy())(wanted)
    return replace(path, poses=torch.tensor(poses).float(), intrinsics=torch.tensor(lenses).float())


def backwards(path: CameraPath) -> CameraPath:
    """The opposite move: an orbit to the right goes left, and a dolly in goes out."""
    return _starting(path[torch.arange(len(path)).flip(0)], path.poses[0], path.intrinsics[0])


def chained(first: CameraPath, second: CameraPath) -> CameraPath:
    """The second move goes on from where the first ends. Their shared frame is there once."""
    rest = _starting(second, first.poses[-1], first.intrinsics[-1])
    poses = torch.cat([first.poses, rest.poses[1:]])
    return replace(
        first, poses=poses, intrinsics=torch.cat([first.intrinsics, rest.intrinsics[1:]])
    )


def _starting(path: CameraPath, pose: Tensor, intrinsics: Tensor) -> CameraPath:
    poses = pose.double() @ path.poses[0].double().inverse() @ path.poses.double()
    lenses = intrinsics.repeat(len(path), 1, 1)
    lenses[:, :2, :2] *= path.intrinsics[:, :1, :1] / path.intrinsics[0, 0, 0]
    return replace(path, poses=poses.float(), intrinsics=lenses)
