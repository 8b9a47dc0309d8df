"""RealEstate10K's text, which CameraCtrl uses: a line for the source, then one for each frame.

A frame has microseconds, intrinsics as shares of the picture, two zeros, and world-to-camera.
"""

from pathlib import Path

import numpy as np

from ...errors import InputError
from ...geometry.cameras import DEFAULT_FPS, CameraPath, Size
from ...geometry.recording import Recording
from ...limits import check_frames
from .text import lens, lens_values, numbers, rows, spelt

FIELDS, WIDTH = 19, 1280


def read(path: Path) -> Recording:
    frames: list[list[float]] = []
    for line, fields in rows(path):
        if len(fields) == FIELDS:
            frames.append(numbers(fields, line))
            check_frames(len(frames))
        elif frames or fields[0].replace(".", "", 1).isdigit():
            raise InputError(f"Line {line} has {len(fields)} fields, and a frame has {FIELDS}.")
    if not frames:
        raise InputError(f"No line has RealEstate10K's {FIELDS} numbers with spaces between.")
    table, poses = np.array(frames), np.tile(np.eye(4), (len(frames), 1, 1))
    poses[:, :3] = table[:, 7:].reshape(-1, 3, 4)
    size = Size(WIDTH, round(WIDTH * table[0, 1] / table[0, 2]))  # its pixels are square
    step = float(np.mean(np.diff(table[:, 0]))) if len(table) > 1 else 0
    lenses = np.array([lens(*row[1:5] * [*size, *size]) for row in table])
    return Recording.of(
        np.linalg.inv(poses), lenses, size, 1e6 / step if step > 1e3 else DEFAULT_FPS
    )


def write(cameras: CameraPath, path: Path) -> None:
    lines = ["WarpHammer"]
    for index, pose in enumerate(cameras.poses.double().inverse().numpy()):
        shares = np.divide(lens_values(cameras.intrinsics[index].numpy()), [*cameras.size] * 2)
        lines.append(f"{round(1e6 * index / cameras.fps)} {spelt([*shares, 0, 0, *pose[:3].flat])}")
    path.write_text("\n".join(lines) + "\n", encoding="utf-8")
