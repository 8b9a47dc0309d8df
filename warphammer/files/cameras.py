"""Camera files."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ..errors import InputError
from ..geometry.cameras import check_intrinsics, check_poses
from ..limits import MAX_FRAMES, check_frames
from .access import reading


@dataclass(frozen=True, eq=False)
class CameraFile:
    """`poses` (T, 4, 4) relative to the first, and any `intrinsics` (T, 3, 3) in photo pixels."""

    poses: Tensor
    intrinsics: Tensor | None


def read_cameras(path: Path) -> CameraFile:
    """An .npz of `camera_poses` (T, 4, 4) and, optionally, `intrinsics` (3, 3) or (T, 3, 3)."""
    with reading(path, "camera file"), np.load(path, allow_pickle=False) as file:
        if "camera_poses" not in file:
            raise InputError(f"It has no 'camera_poses', only: {', '.join(file) or 'nothing'}.")
        poses = _matrices(file, "camera_poses", 4)
        check_frames(len(poses))
        check_poses(poses)
        intrinsics = None
        if "intrinsics" in file:
            intrinsics = _matrices(file, "intrinsics", 3).float()
            if len(intrinsics) not in (1, len(poses)):
                raise InputError(f"It has {len(poses)} poses but {len(intrinsics)} intrinsics.")
            check_intrinsics(intrinsics)
            intrinsics = intrinsics.expand(len(poses), 3, 3)
        return CameraFile((poses[0].inverse() @ poses).float(), intrinsics)


def _matrices(file: np.lib.npyio.NpzFile, name: str, side: int) -> Tensor:
    if file.zip is not None and file.zip.getinfo(f"{name}.npy").file_size > 1000 * MAX_FRAMES:
        raise InputError(f"'{name}' is too long. A path has at most {MAX_FRAMES} frames.")
    array = file[name]
    if array.ndim not in (2, 3) or array.shape[-2:] != (side, side):
        raise InputError(f"'{name}' has shape {array.shape}; (T, {side}, {side}) is needed.")
    return torch.from_numpy(array.astype(np.float64)).reshape(-1, side, side)
