"""COLMAP's text model: cameras.txt, images.txt and points3D.txt in one folder."""

from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from ...errors import InputError
from ...geometry.cameras import CameraPath, Size
from ...geometry.recording import Recording
from ...limits import check_frames
from ..access import reading
from .text import frame_name, in_order, lens, lens_values, numbers, rows, spelt

CAMERAS, IMAGES, POINTS = "cameras.txt", "images.txt", "points3D.txt"
FIELDS = 10  # of a picture's first line; its second has triples


def read(path: Path) -> Recording:
    cameras = {}
    with reading(path.with_name(CAMERAS), "COLMAP camera list"):
        for line, (name, model, *fields) in rows(path.with_name(CAMERAS)):
            width, height, *values = numbers(fields, line)
            one_focal = model.startswith(("SIMPLE_", "RADIAL"))
            cameras[name] = (
                Size(int(width), int(height)),
                lens(*(values[:1] * one_focal + values)[:4]),
            )
    images = []
    for line, fields in rows(path):
        if len(fields) % 3 or not fields[-1].lstrip("-").isdigit():
            if len(fields) < FIELDS or fields[8] not in cameras:
                raise InputError(f"Line {line} is not a picture with a camera in {CAMERAS}.")
            images.append((in_order(" ".join(fields[9:])), numbers(fields[1:8], line), fields[8]))
            check_frames(len(images))
    check_frames(len(images))
    _, values, names = zip(*sorted(images), strict=True)  # type: ignore[assignment]
    table, poses = np.array(values), np.tile(np.eye(4), (len(images), 1, 1))
    poses[:, :3, :3] = Rotation.from_quat(table[:, [1, 2, 3, 0]]).as_matrix()
    poses[:, :3, 3] = table[:, 4:]
    lenses = np.array([cameras[name][1] for name in names])
    return Recording.of(np.linalg.inv(poses), lenses, cameras[names[0]][0], scaleless=True)


def write(
    cameras: CameraPath, folder: Path, cloud: tuple[np.ndarray, np.ndarray] | None = None
) -> None:
    """`cloud` is points (N, 3) and their colours in bytes."""
    poses, (width, height) = cameras.poses.double().inverse().numpy(), cameras.size
    lenses, which = np.unique(cameras.intrinsics.numpy(), axis=0, return_inverse=True)
    turns = Rotation.from_matrix(poses[:, :3, :3]).as_quat()[:, [3, 0, 1, 2]]
    files = {
        CAMERAS: (f"PINHOLE {width} {height} {spelt(lens_values(each))}" for each in lenses),
        IMAGES: (
            f"{spelt([*turns[n], *poses[n, :3, 3]])} {camera + 1} {frame_name(n)}\n"
            for n, camera in enumerate(which.ravel())
        ),
        POINTS: (f"{spelt(row)} 0" for row in (np.hstack(cloud).tolist() if cloud else ())),
    }
    folder.mkdir(parents=True)
    for name, lines in files.items():
        text = "".join(f"{number} {line}\n" for number, line in enumerate(lines, 1))
        (folder / name).write_text(text, encoding="utf-8")
