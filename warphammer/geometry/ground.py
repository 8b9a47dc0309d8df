"""The ground that the object stands on."""

import math
from dataclasses import dataclass

import numpy as np

from .cache import View

# A surface that faces the camera more squarely than this is a wall: if the object stands on it, if
# the object does not, and if there is no object to tell by.
PITCH_TOUCHED, PITCH_APART, PITCH_ALONE = np.radians([75, 35, 60])
ROUGH, PITCH_ROUGH = 0.002, math.radians(63)  # the roughness of estimated depth, and its limit
MAX_ROLL = math.tan(math.radians(25))
MIN_SHARE = 0.18  # of the weighted samples
TOLERANCE = 0.015  # of a point's depth
SAMPLES, TRIALS = 4000, 600


@dataclass(frozen=True, eq=False)
class Ground:
    """A plane `drop` below the camera; `up` is its unit normal.

    `roughness` is how far the depth strays from it, as a share of the depth.
    """

    up: np.ndarray
    drop: float
    roughness: float = 0.0

    def height(self, points: np.ndarray) -> np.ndarray:
        return points @ self.up + self.drop


def find_ground(view: View) -> Ground | None:
    """The dominant level surface about the object's foot, in the view's camera; None if unseen."""
    points = view.points().cpu().numpy()
    solid = view.solid.cpu().numpy()
    mask = np.zeros_like(solid) if view.mask is None else view.mask.cpu().numpy() & solid
    rows, columns = np.nonzero(solid & ~mask)
    if len(rows) < 50:
        return None
    random = np.random.default_rng(0)
    picked = random.integers(len(rows), size=SAMPLES)
    rows, columns = rows[picked], columns[picked]
    cloud = points[rows, columns].astype(np.float64)

    height, width = solid.shape
    foot, body = (height, width / 2), cloud[:0]
    if mask.any():
        at = np.nonzero(mask)
        foot, body = (at[0].max(), at[1].mean()), points[mask][:: max(1, len(at[0]) // 300)]
    weight = np.exp(-np.hypot((rows - foot[0]) / height * 4, (columns - foot[1]) / width * 2))
    weight /= weight.sum()

    a, b, c = cloud[random.choice(SAMPLES, (3, TRIALS), p=weight)]
    up = np.cross(b - a, c - a)
    up /= np.linalg.norm(up, axis=1, keepdims=True).clip(1e-30) * np.where(up[:, 1:2] > 0, -1, 1)
    drop = -(up * a).sum(1)
    above = (cloud @ up.T + drop) / cloud[:, 2:]
    score = weight @ np.clip(1 - (above / TOLERANCE) ** 2, 0, None)
    pitch = np.full(TRIALS, PITCH_ALONE)
    if len(body):
        lowest, low = np.quantile((body @ up.T + drop) / body[:, 2:], [0.02, 0.15], axis=0)
        score *= low > -3 * TOLERANCE  # the object is on the ground, not under it
        pitch = np.where(lowest < 3 * TOLERANCE, PITCH_TOUCHED, PITCH_APART)
    score *= (drop > 0) & (-up[:, 1] > np.cos(pitch)) & (np.abs(up[:, 0]) < -up[:, 1] * MAX_ROLL)
    best = score.argmax()
    if score[best] < MIN_SHARE:
        return None

    ground = Ground(up[best], drop[best])
    for _ in range(4):
        error = ground.height(cloud) / cloud[:, 2]
        trust = weight * np.clip(1 - (error / TOLERANCE) ** 2, 0, None) ** 2 / cloud[:, 2] ** 2
        centre = np.average(cloud, 0, trust)
        normal = np.linalg.eigh((cloud - centre).T * trust @ (cloud - centre))[1][:, 0]
        normal *= np.sign(normal @ ground.up)
        ground = Ground(normal, float(-normal @ centre), float(np.average(np.abs(error), 0, trust)))
    # A depth model makes a drawing a plane that leans back a little. To be level with that, an
    # orbit would turn the picture upside down.
    return None if ground.roughness > ROUGH and -ground.up[1] < np.cos(PITCH_ROUGH) else ground
