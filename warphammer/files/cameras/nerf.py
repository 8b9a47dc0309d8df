"""transforms.json, of NeRF, instant-ngp and nerfstudio. Its cameras have OpenGL's axes."""

import json
import math
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import InputError
from ...geometry.cameras import DEFAULT_FPS, CameraPath, Size
from ...geometry.recording import FLIP, Recording
from .text import frame_name, in_order, lens, lens_values

SIDE = 800  # of NeRF's own scenes, whose files give no size


def read(path: Path) -> Recording:
    content = json.loads(path.read_bytes())
    if not isinstance(content, dict) or not content.get("frames"):
        raise InputError("It has no 'frames', so it is not a transforms.json.")
    frames = [content | frame for frame in content["frames"]]
    frames.sort(key=lambda frame: in_order(str(frame.get("file_path", ""))))
    poses = np.tile(np.eye(4), (len(frames), 1, 1))
    poses[:, :3] = [frame["transform_matrix"][:3] for frame in frames]
    size = Size(*(int(frames[0].get(side, SIDE)) for side in "wh"))
    known = "fl_x" in frames[0] or "camera_angle_x" in frames[0]
    lenses = np.array([_lens(frame, size) for frame in frames]) if known else None
    depth, fps = content.get("scene_depth"), float(content.get("fps", DEFAULT_FPS))
    return Recording.of(poses @ FLIP, lenses, size, fps, depth, scaleless=True)


def _lens(frame: dict[str, Any], size: Size) -> np.ndarray:
    focal = frame.get("fl_x") or size.width / 2 / math.tan(frame["camera_angle_x"] / 2)
    centre = frame.get("cx", size.width / 2), frame.get("cy", size.height / 2)
    return lens(focal, frame.get("fl_y", focal), *centre)


def write(cameras: CameraPath, path: Path) -> None:
    frames = [
        dict(
            zip(
                ("fl_x", "fl_y", "cx", "cy"),
                lens_values(cameras.intrinsics[index].numpy()),
                strict=True,
            )
        )
        | {"file_path": f"images/{frame_name(index)}", "transform_matrix": pose.tolist()}
        for index, pose in enumerate(FLIP @ cameras.poses.numpy() @ FLIP)
    ]
    width, height = cameras.size
    content = {
        "camera_angle_x": 2 * math.atan(width / 2 / float(cameras.intrinsics[0, 0, 0])),
        **{"w": width, "h": height, "fps": cameras.fps, "scene_depth": cameras.depth},
        "frames": frames,
    }
    path.write_text(json.dumps(content, indent=1), encoding="utf-8")
