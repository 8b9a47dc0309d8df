"""Our .npz, and Warp-as-History's, which has only the poses."""

from pathlib import Path
from typing import Any

import numpy as np

from ...errors import InputError
from ...geometry.cameras import DEFAULT_FPS, CameraPath, Size
from ...geometry.recording import Recording
from ...limits import MAX_FRAMES

VERSION = 1
THEIR_DEPTH = 10  # Warp-as-History moves a tenth of the median depth for each unit


def read(path: Path) -> Recording:
    with np.load(path, allow_pickle=False) as file:

        def array(name: str, default: Any = None) -> Any:
            if name not in file:
                return default
            if file.zip.getinfo(f"{name}.npy").file_size > 1000 * MAX_FRAMES:
                raise InputError(f"'{name}' is too long. A path has at most {MAX_FRAMES} frames.")
            return file[name].astype(np.float64)

        if array("version", 0) > VERSION:
            raise InputError("A later WarpHammer wrote it. Update WarpHammer.")
        if "camera_poses" not in file:
            raise InputError(f"It has no 'camera_poses', only: {', '.join(file) or 'nothing'}.")
        poses, lenses, size = array("camera_poses"), array("intrinsics"), array("size")
        for name, value, side in (("camera_poses", poses, 4), ("intrinsics", lenses, 3)):
            if value is not None and (value.ndim > 3 or value.shape[-2:] != (side, side)):
                raise InputError(
                    f"'{name}' has shape {value.shape}; (T, {side}, {side}) is needed."
                )
        depth = array("scene_depth", THEIR_DEPTH if lenses is None else None)
        return Recording.of(
            poses.reshape(-1, 4, 4),
            lenses,
            None if size is None else Size(*map(int, size)),
            float(array("fps", DEFAULT_FPS)),
            None if depth is None else float(depth),
        )


def write(cameras: CameraPath, path: Path, theirs: bool = False) -> None:
    poses = cameras.poses.numpy().copy()
    arrays: dict[str, Any] = {"camera_poses": poses}
    if theirs:
        poses[:, :3, 3] *= THEIR_DEPTH / (cameras.depth or 1)
    else:
        arrays |= {
            "intrinsics": cameras.intrinsics.numpy(),
            "size": cameras.size,
            "version": VERSION,
        }
        arrays |= {"scene_depth": cameras.depth} if cameras.depth else {}
    with path.open("wb") as file:
        np.savez(file, fps=cameras.fps, **arrays)
