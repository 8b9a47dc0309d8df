"""Errors of `found` cameras against `wanted` ones: (T, 4, 4) camera-to-world, in any two worlds."""

from itertools import pairwise

import numpy as np
from scipy.spatial.transform import Rotation


def euler_error(found: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """E_euler of WarpHammer's eqs. 11 to 16: azimuth and elevation, but not roll."""
    gap = _bearings(found) - _bearings(wanted)
    return np.abs(np.arctan2(np.sin(gap), np.cos(gap))).mean(0) / np.pi


def rotation_error(found: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """RotErr, eq. 10, in degrees."""
    return np.degrees((_turns(found).inv() * _turns(wanted)).magnitude())


def translation_error(found: np.ndarray, wanted: np.ndarray) -> np.ndarray | None:
    """TransErr at the best scale, as a share of the wanted reach; None if there is none."""
    ours, theirs = (_relative(each)[:, :3, 3] for each in (found, wanted))
    reach = np.linalg.norm(theirs, axis=1).max()
    if reach < 1e-6:
        return None
    scale = max(0, (ours * theirs).sum()) / max((ours**2).sum(), 1e-30)
    return np.linalg.norm(scale * ours - theirs, axis=1) / reach


def swept(poses: np.ndarray) -> np.ndarray:
    """The degrees that the camera has turned through by each frame."""
    turns = _turns(poses)
    return np.degrees(np.cumsum([0, *((a.inv() * b).magnitude() for a, b in pairwise(turns))]))


def _relative(poses: np.ndarray) -> np.ndarray:
    return np.linalg.inv(poses[0].astype(float)) @ poses


def _turns(poses: np.ndarray) -> Rotation:
    return Rotation.from_matrix(_relative(poses)[:, :3, :3])


def _bearings(poses: np.ndarray) -> np.ndarray:
    x, y, z = _relative(poses)[:, :3, 2].T  # the third row of the world-to-camera rotation
    return np.stack([np.arctan2(x, z), np.arctan2(-y, np.hypot(x, z))])
